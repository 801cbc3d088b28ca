import subprocess

from tests.support.requirements import require_executable


def create_certificate(directory, subject):
    key_path, cert_path = directory / f"{subject}.key", directory / f"{subject}.crt"
    command = f"req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN={subject}"
    command += " -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        [require_executable("openssl"), *command.split(), "-keyout", key_path, "-out", cert_path],
        check=True,
        capture_output=True,
    )
    return key_path, cert_path
