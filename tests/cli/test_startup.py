import gc

import pytest

from turnwheel_worker.plumbing.startup import importing


@pytest.mark.parametrize("chosen", [None, 12_345])
def test_after_imports_garbage_is_collected_as_before_or_as_a_module_has_chosen(chosen):
    usual = gc.get_threshold()
    try:
        with importing():
            if chosen:
                gc.set_threshold(chosen)
        assert gc.get_threshold()[0] == (chosen or usual[0])
    finally:
        gc.set_threshold(*usual)
