import subprocess

from tests.support.programs import program


def self_signed(directory):
    """The paths of a new certificate for 127.0.0.1, and of its key."""
    certificate, key = directory / "server.crt", directory / "server.key"
    kind = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes")
    names = ("-subj", "/CN=redis", "-addext", "subjectAltName=IP:127.0.0.1")
    command = [program("openssl"), "req", "-x509", *kind, *names, "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    return certificate, key
