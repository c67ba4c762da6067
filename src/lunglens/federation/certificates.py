"""A federation's own certificate authority, which lives only long enough to sign its members."""

from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

LIFE = timedelta(days=730)
CLOCK_SLACK = timedelta(days=1)
USES = (
    *("digital_signature", "content_commitment", "key_encipherment", "data_encipherment"),
    *("key_agreement", "key_cert_sign", "crl_sign", "encipher_only", "decipher_only"),
)


def new_key() -> ec.EllipticCurvePrivateKey:
    return ec.generate_private_key(ec.SECP256R1())


class Authority:
    """Its key is never saved, so nobody can add a member later."""

    def __init__(self) -> None:
        self._key, self._name = new_key(), "lunglens federation"
        self.certificate = self._sign(self._name, self._key, [])

    def for_server(self, host: str, key: ec.EllipticCurvePrivateKey) -> bytes:
        try:
            name: x509.GeneralName = x509.IPAddress(ip_address(host))
        except ValueError:
            name = x509.DNSName(host)
        use = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH])
        return self._sign("server", key, [use, x509.SubjectAlternativeName([name])])

    def for_site(self, key: ec.EllipticCurvePrivateKey) -> bytes:
        """It is good for a client only, so that no site can pose as the server."""
        return self._sign("site", key, [x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH])])

    def _sign(
        self, name: str, key: ec.EllipticCurvePrivateKey, more: list[x509.ExtensionType]
    ) -> bytes:
        is_own, now = key is self._key, datetime.now(UTC)
        use = "key_cert_sign" if is_own else "digital_signature"
        builder = (
            x509.CertificateBuilder()
            .subject_name(_named(name))
            .issuer_name(_named(self._name))
            .public_key(key.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(now - CLOCK_SLACK)
            .not_valid_after(now + LIFE)
            .add_extension(x509.BasicConstraints(ca=is_own, path_length=None), critical=True)
            .add_extension(x509.KeyUsage(**{one: one == use for one in USES}), critical=True)
        )
        identifiers: list[x509.ExtensionType] = [
            x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()),
        ]
        for extension in identifiers + more:
            builder = builder.add_extension(extension, critical=False)
        return builder.sign(self._key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)


def _named(name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])
