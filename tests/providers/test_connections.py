"""Interrupts, stalls, keep-alive, TLS and proxies, on real sockets."""

import gc
import os
import shutil
import socket
import ssl
import subprocess
import sys
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.providers.conversation import Conversation
from tests.providers.synthetic import PROVIDERS, saying, stream
from tests.support.replay import ReplayServer, Reply
from turnwheel_worker.outbound.providers import Fault, UserMessage, receivers
from turnwheel_worker.outbound.providers.pump import Pump
from turnwheel_worker.plumbing.local.process import free_port, until
from turnwheel_worker.testing import Reply as ScriptedReply
from turnwheel_worker.testing import ScriptedProvider

HELLO = saying("openai", "Hello.")
SILENCE = Reply(None, then="hang")
HALF = stream(HELLO[:2], then="hang")


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    key = ec.generate_private_key(ec.SECP256R1())
    name, now = x509.Name.from_rfc4514_string("CN=turnwheel tests"), datetime.now(UTC)
    signed = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path = tmp_path_factory.mktemp("tls") / "loopback.pem"
    path.write_bytes(private + signed.public_bytes(pem))
    return str(path)


@pytest.fixture
def tls_server(certificate):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate)
    with ReplayServer(tls=context) as server:
        yield server


@pytest.fixture(params=["server", "tls_server"])
def chat(request, converse, certificate):
    return converse(
        "openai", server=request.getfixturevalue(request.param), environ={"SSL_CERT_FILE": certificate}
    )


@pytest.fixture
def threads():
    pool = ThreadPoolExecutor(32)
    yield pool
    pool.shutdown(wait=False)


def assert_interrupted(attempt):
    error = attempt.result(timeout=5)
    assert error.retryable
    assert "interrupted" in error.message


@pytest.mark.parametrize("reused", [False, True], ids=["new", "reused"])
@pytest.mark.parametrize("reply", [SILENCE, HALF], ids=["before-headers", "mid-stream"])
def test_an_interrupt_ends_a_waiting_request(chat, threads, reply, reused):
    if reused:
        chat.step(HELLO)
    attempt = threads.submit(chat.failure, reply)
    assert chat.server.hanging.wait(30)
    chat.interrupt.set()
    assert_interrupted(attempt)
    assert len(chat.server.requests) == 1 + reused
    assert len({request.client_port for request in chat.server.requests}) == 1

    chat.interrupt.clear()
    assert chat.step(HELLO).message.text == "Hello."


def test_an_interrupt_ends_a_tls_handshake(converse, threads, certificate):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"https://127.0.0.1:{listener.getsockname()[1]}/v1"
        chat = converse("openai", environ={"OPENAI_BASE_URL": url, "SSL_CERT_FILE": certificate})
        attempt = threads.submit(chat.failure)
        with listener.accept()[0] as connection:
            assert connection.recv(1)
            chat.interrupt.set()
            assert_interrupted(attempt)


def test_an_interrupted_step_sends_nothing(converse, server):
    chat = converse("openai")
    chat.interrupt.set()
    assert chat.failure(HELLO).retryable
    assert not server.requests


def test_a_late_interrupt_leaves_the_connection_alone(chat):
    chat.step(HELLO)
    chat.interrupt.set()
    chat.interrupt.clear()
    chat.step(HELLO)
    first, second = chat.server.requests
    assert first.client_port == second.client_port


@pytest.mark.parametrize("kind", ["server", "tls_server"])
@pytest.mark.parametrize("reply", [SILENCE, HALF], ids=["before-headers", "mid-stream"])
def test_a_stall_times_out(request, converse, certificate, reply, kind):
    server, environ = request.getfixturevalue(kind), {"SSL_CERT_FILE": certificate}
    error = converse("openai", server=server, environ=environ, stall_timeout=0.2).failure(reply)
    assert (error.fault, error.retryable) == (Fault.UNAVAILABLE, True)
    assert "stalled for 0.2 s" in error.message


def test_an_upload_that_is_never_read_is_a_stall(converse):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        environ = {"OPENAI_BASE_URL": f"http://127.0.0.1:{listener.getsockname()[1]}/v1"}
        chat = converse("openai", environ=environ, stall_timeout=0.2)
        chat.say("x" * 30_000_000)
        assert "stalled" in chat.failure().message


def test_a_stream_may_last_longer_than_a_stall(converse):
    with ScriptedProvider([ScriptedReply(["."] * 60, pace=0.05)]) as provider:
        chat = converse("openai", environ=provider.environ, stall_timeout=2)
        assert chat.step().message.text == "." * 60


def test_a_resting_stream_is_read_in_batches_and_arrives_whole(converse, provider):
    pieces = [f"{number} " for number in range(150)]
    with ScriptedProvider([ScriptedReply(pieces, pace=0.002)]) as model:
        chat = converse(provider, environ=model.environ)
        assert chat.step().message.text == chat.streamed() == "".join(pieces)
    assert 1 < len(chat.deltas) < len(pieces) / 2


def test_streams_that_rest_end_and_break_together_do_not_disturb_each_other(converse, threads, caplog):
    def script(request):
        number = int(request.prompt)
        return ScriptedReply(["."] * (1 + number % 20), pace=0.004, cut=number % 7 == 0)

    with ScriptedProvider(script, keep_requests=False) as model:
        providers = converse("openai", environ=model.environ).providers

        def ask(number):
            chat = Conversation(providers, None, PROVIDERS[number % len(PROVIDERS)])
            chat.messages = [UserMessage((str(number),))]
            return chat.step().message.text if number % 7 else chat.failure().fault

        answers = list(threads.map(ask, range(500), timeout=60))
    assert answers == ["." * (1 + number % 20) if number % 7 else Fault.UNAVAILABLE for number in range(500)]
    assert not caplog.records


def test_a_fault_in_the_pump_leaves_no_request_waiting(converse, server, threads, monkeypatch):
    providers, begin = converse("openai").providers, Pump._begin

    def begin_badly(pump, transfer):
        begin(pump, transfer)
        raise RuntimeError("a fault of ours")

    monkeypatch.setattr(Pump, "_begin", begin_badly)
    chats = [Conversation(providers, server, "openai") for _ in range(30)]
    assert all(error.retryable for error in threads.map(Conversation.failure, chats, timeout=30))
    monkeypatch.undo()
    assert chats[0].step(HELLO).message.text == "Hello."


def test_a_stall_is_noticed_in_a_stream_that_is_resting(converse, monkeypatch):
    monkeypatch.setattr(receivers._Stream, "_rest", lambda *_: 2.0**30)
    assert "stalled" in converse("openai", stall_timeout=0.2).failure(stream(HELLO[:-1], then="hang")).message


def test_an_interrupt_does_not_wait_for_a_rest_to_end(chat, threads, monkeypatch):
    monkeypatch.setattr(receivers._Stream, "_rest", lambda *_: 2.0**30)
    attempt = threads.submit(chat.failure, stream(HELLO[:-1], then="hang"))
    until(lambda: chat.deltas)
    chat.interrupt.set()
    assert_interrupted(attempt)
    monkeypatch.undo()
    chat.interrupt.clear()
    assert chat.step(HELLO).message.text == "Hello."


def test_closing_interrupts_what_is_under_way(chat, threads):
    attempt = threads.submit(chat.failure, HALF)
    assert chat.server.hanging.wait(30)
    chat.providers.close()
    assert_interrupted(attempt)
    assert "interrupted" in chat.failure().message


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_leaves_its_parents_connections_alone(chat):
    chat.step(HELLO)
    if not (child := os.fork()):
        chat.providers = None
        gc.collect()
        os._exit(0)
    os.waitpid(child, 0)
    chat.step(HELLO)
    assert len({request.client_port for request in chat.server.requests}) == 1


def test_a_large_request_arrives_whole(chat):
    text = "".join(f"{number} " for number in range(200_000))
    chat.say(text)
    assert text in str(chat.next_history())


@pytest.mark.parametrize("then", ["hang", "cut"])
def test_what_happens_after_the_terminal_event_does_not_matter(chat, then):
    assert chat.step(stream(HELLO, then=then)).message.text == "Hello."
    assert chat.step(HELLO).message.text == "Hello."


def test_a_connection_closed_while_idle_costs_no_attempt(chat):
    chat.step(HELLO)
    chat.server.close_connections()
    assert chat.step(HELLO).message.text == "Hello."


def test_a_connection_closed_as_it_is_reused_costs_no_attempt(chat):
    chat.step(HELLO)
    chat.server.replies.append(Reply(None, then="cut"))
    assert chat.step(HELLO).message.text == "Hello."


def test_a_new_connection_that_is_cut_is_not_tried_again(chat):
    assert chat.failure(Reply(None, then="cut")).retryable
    assert len(chat.server.requests) == 1


def test_cookies_are_not_kept(converse, server):
    chat = converse("openai")
    chat.step(stream(HELLO, headers={"set-cookie": "visit=1"}))
    chat.step(HELLO)
    assert "cookie" not in server.requests[1].headers


def test_threads_share_connections_without_mixing_responses(converse, server, threads):
    providers = converse("openai").providers
    texts = [f"Reply number {number}." for number in range(200)]
    server.replies.extend(stream(saying("openai", text), chunk_size=200) for text in texts)
    answers = threads.map(lambda _: Conversation(providers, server, "openai").step().message.text, texts)
    assert sorted(answers) == sorted(texts)
    assert len({request.client_port for request in server.requests}) <= 32


def test_an_untrusted_certificate_is_refused(converse, tls_server):
    assert "CERTIFICATE_VERIFY_FAILED" in converse("openai", server=tls_server).failure(HELLO).message
    assert not tls_server.requests


@pytest.mark.parametrize(("no_proxy", "proxied"), [("", True), ("localhost, 127.0.0.1", False), ("*", False)])
def test_the_proxy_variables_are_honoured(converse, server, no_proxy, proxied):
    with ReplayServer([stream(HELLO)]) as proxy:
        converse("openai", environ={"HTTP_PROXY": proxy.url, "no_proxy": no_proxy}).step(HELLO)
    assert [request.path for request in proxy.requests] == [f"{server.url}/v1/responses"] * proxied


def test_a_proxy_may_use_tls_and_a_password(converse, tls_server, certificate):
    proxy = tls_server.url.replace("://", "://ann:p%40ss@")
    tls_server.replies.append(stream(HELLO))
    converse("openai", environ={"HTTP_PROXY": proxy, "SSL_CERT_FILE": certificate}).step()
    assert tls_server.requests[0].headers["proxy-authorization"] == f"Basic {b64encode(b'ann:p@ss').decode()}"


def test_a_failure_does_not_name_the_proxy(converse):
    port = free_port()
    error = converse("openai", environ={"HTTP_PROXY": f"127.0.0.1:{port}"}).failure()
    assert error.retryable
    assert str(port) not in error.message


def test_only_the_given_environment_chooses_a_proxy(converse, monkeypatch):
    monkeypatch.setenv("http_proxy", f"127.0.0.1:{free_port()}")
    assert converse("openai").step(HELLO).message.text == "Hello."


def test_authorities_may_come_from_a_directory(converse, tls_server, certificate, tmp_path):
    # OpenSSL's hash of the certificate's subject.
    shutil.copy(certificate, tmp_path / "edabb32d.0")
    chat = converse("openai", server=tls_server, environ={"SSL_CERT_DIR": str(tmp_path)})
    assert chat.step(HELLO).message.text == "Hello."


def test_https_goes_through_a_tunnel_that_can_be_interrupted(converse, tls_server, threads, certificate):
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        environ = {"HTTPS_PROXY": f"127.0.0.1:{proxy.getsockname()[1]}", "SSL_CERT_FILE": certificate}
        chat = converse("openai", server=tls_server, environ=environ)
        attempt = threads.submit(chat.failure, HALF)
        with proxy.accept()[0] as near, socket.create_connection(tls_server.server_address) as far:
            assert near.recv(4096).startswith(b"CONNECT 127.0.0.1:%d " % tls_server.server_port)
            near.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            threads.submit(pump, near, far)
            threads.submit(pump, far, near)
            assert tls_server.hanging.wait(30)
            chat.interrupt.set()
            assert_interrupted(attempt)


def pump(source, sink):
    while data := source.recv(65536):
        sink.sendall(data)


def test_importing_the_adapters_does_not_load_httpx():
    check = "import sys, turnwheel_worker.outbound.providers; sys.exit('httpx' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
