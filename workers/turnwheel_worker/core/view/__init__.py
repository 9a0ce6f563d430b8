"""What a model is sent of a transcript. It touches no Redis, HTTP or Celery.

`View` reads the entries. `Draft` leaves out more until the provider takes the request, and says what.
"""

from turnwheel_worker.core.view.draft import Draft
from turnwheel_worker.core.view.rendering import Renderer
from turnwheel_worker.core.view.view import View

__all__ = ["Draft", "Renderer", "View"]
