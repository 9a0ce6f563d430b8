import pytest
import redis

from tests.cluster.conftest import PARTITIONS, TENANTS
from tests.cluster.test_faults import answers_celery
from tests.support.certificates import self_signed
from tests.support.fleets import SHOP, make_fleet
from turnwheel import Client, ConfigurationError, UnavailableError
from turnwheel_worker.plumbing.local.process import free_port, until
from turnwheel_worker.plumbing.local.redis import LocalRedis


def test_tls_and_a_password_work_though_a_seed_is_down(real_redis, tmp_path):
    (certificate, key), port = self_signed(tmp_path), free_port()
    options = (
        *("--cluster-enabled", "yes", "--cluster-port", str(free_port()), "--requirepass", "p@ss/w:rd"),
        *("--tls-cluster", "yes", "--tls-port", str(port), "--tls-auth-clients", "no"),
        *(
            "--tls-cert-file",
            str(certificate),
            "--tls-key-file",
            str(key),
            "--tls-ca-cert-file",
            str(certificate),
        ),
    )
    hosts, trust = f"127.0.0.1:{free_port()},127.0.0.1:{port}", f"?ssl_ca_certs={certificate}"
    with (
        LocalRedis(tmp_path, options=options) as node,
        redis.Redis("127.0.0.1", node.port, password="p@ss/w:rd") as admin,
    ):
        with pytest.raises(UnavailableError):
            Client(f"rediss+cluster://:p%40ss%2Fw%3Ard@{hosts}{trust}").ping()
        admin.execute_command("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
        until(lambda: b"cluster_state:ok" in admin.execute_command("CLUSTER", "INFO"))

        url = f"rediss+cluster://:p%40ss%2Fw%3Ard@{hosts}{trust}"
        with make_fleet(url, tmp_path, partitions=PARTITIONS) as fleet:
            worker = fleet.start_worker(SHOP)
            assert fleet.submit("Go.", ["ok"], tenant=TENANTS[1]).result(timeout=30).text == "ok"
            assert answers_celery(fleet)
            assert "cluster-require-full-coverage no" in worker.output
            assert "p@ss" not in worker.output

        with pytest.raises(UnavailableError, match="certificate"):
            Client(f"rediss+cluster://:p%40ss%2Fw%3Ard@127.0.0.1:{port}").ping()
        with pytest.raises(ConfigurationError, match="credentials") as refusal:
            Client(f"rediss+cluster://:wrong-word@127.0.0.1:{port}{trust}").ping()
        assert "wrong-word" not in str(refusal.value)
