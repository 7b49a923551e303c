//! The token, by which each end proves itself: a secret for the client, a certificate's fingerprint for the server.

use std::sync::Arc;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use rpi_ai::Network;
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer};
use rustls::{CertificateError, ClientConfig, ServerConfig};

const PREFIX: &str = "rpi_";
const SECRET_BYTES: usize = 18;
const FINGERPRINT_BYTES: usize = 18;
/// What stands before an Ed25519 seed in a PKCS #8 document.
const ED25519_KEY: [u8; 16] = [0x30, 0x2e, 2, 1, 0, 0x30, 5, 6, 3, 0x2b, 0x65, 0x70, 4, 0x22, 4, 0x20];

/// The secret, and then the fingerprint.
#[derive(Clone)]
pub(super) struct Token([u8; SECRET_BYTES + FINGERPRINT_BYTES]);

impl Token {
    pub fn parse(text: &str) -> Result<Self, String> {
        let bytes = text.trim().strip_prefix(PREFIX).and_then(|code| BASE64_URL_SAFE_NO_PAD.decode(code).ok());
        let token = bytes.and_then(|bytes| bytes.try_into().ok()).map(Self);
        token.ok_or_else(|| format!("that is no token: one starts with {PREFIX}, and `rpi --server` prints it"))
    }

    /// A server's token and TLS identity. The key comes from the secret, so an earlier token gives the same again
    /// with nothing kept on disk.
    pub fn for_server(earlier: Option<&Self>) -> Result<(Self, ServerConfig), Box<dyn std::error::Error>> {
        let (crypto, mut token) = (Network::crypto(), Self([0; SECRET_BYTES + FINGERPRINT_BYTES]));
        match earlier {
            Some(earlier) => token.clone_from(earlier),
            None => crypto.secure_random.fill(&mut token.0).map_err(rustls::Error::from)?,
        }
        let seed = blake3::derive_key("rpi remote mode: server key", &token.0[..SECRET_BYTES]);
        let key = PrivatePkcs8KeyDer::from([&ED25519_KEY[..], &seed].concat());
        let certificate =
            rcgen::CertificateParams::new(["rpi".to_owned()])?.self_signed(&rcgen::KeyPair::try_from(&key)?)?;
        token.0[SECRET_BYTES..].copy_from_slice(&fingerprint(certificate.der()));
        let builder = ServerConfig::builder_with_provider(crypto).with_protocol_versions(&[&rustls::version::TLS13])?;
        let mut config = builder.with_no_client_auth().with_single_cert(vec![certificate.into()], key.into())?;
        config.send_tls13_tickets = 0;
        Ok((token, config))
    }

    /// Takes only the certificate that this token names. The secret is sent after that check, never before.
    pub fn for_client(&self) -> Arc<ClientConfig> {
        let expected = self.0[SECRET_BYTES..].to_vec();
        Arc::new(Network::pinned_tls(move |certificate| match fingerprint(certificate) == *expected {
            true => Ok(()),
            false => Err(CertificateError::ApplicationVerificationFailure.into()),
        }))
    }

    /// Compares in constant time.
    pub fn admits(&self, offered: &str) -> bool {
        Self::parse(offered).is_ok_and(|offered| blake3::hash(&offered.0) == blake3::hash(&self.0))
    }

    pub fn text(&self) -> String {
        format!("{PREFIX}{}", BASE64_URL_SAFE_NO_PAD.encode(self.0))
    }
}

fn fingerprint(certificate: &CertificateDer<'_>) -> [u8; FINGERPRINT_BYTES] {
    let mut fingerprint = [0; FINGERPRINT_BYTES];
    blake3::Hasher::new().update(certificate).finalize_xof().fill(&mut fingerprint);
    fingerprint
}
