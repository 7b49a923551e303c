//! The shared HTTP client. Nothing is set up before the first request, and no certificate is read before the first
//! handshake.

use std::net::IpAddr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use reqwest::{Client, NoProxy, Proxy, Url, redirect};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, SignatureScheme};
use rustls_platform_verifier::Verifier;

#[derive(Clone, Debug)]
pub struct NetworkConfig {
    /// Replaces the system's proxy settings.
    pub proxy: Option<String>,
    /// The longest wait for a response to start.
    pub response_timeout: Duration,
    /// The longest silence within a response.
    pub idle_timeout: Option<Duration>,
    /// How long an unused connection is kept.
    pub keep_alive: Duration,
}

impl Default for NetworkConfig {
    fn default() -> Self {
        let minutes = |count: u64| Duration::from_secs(count * 60);
        Self { proxy: None, response_timeout: minutes(10), idle_timeout: Some(minutes(5)), keep_alive: minutes(5) }
    }
}

/// Clones share their connections.
#[derive(Clone, Default)]
pub struct Network {
    pub(crate) config: NetworkConfig,
    /// One for loopback addresses, which no proxy can reach, and one for the rest.
    clients: Arc<[OnceLock<Client>; 2]>,
}

impl Network {
    pub fn new(config: NetworkConfig) -> Self {
        Self { config, clients: Arc::default() }
    }

    /// The client for `url`. It follows no redirects, which could carry a key to another host.
    pub fn client(&self, url: &Url) -> reqwest::Result<Client> {
        let loopback = url.host_str() == Some("localhost") || address(url).is_some_and(|ip| ip.is_loopback());
        let slot = &self.clients[usize::from(loopback)];
        if let Some(client) = slot.get() {
            return Ok(client.clone());
        }
        let mut tls = tls(Trusted::SystemRoots(OnceLock::new()));
        tls.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        let builder = Client::builder()
            .tls_backend_preconfigured(tls)
            .user_agent(concat!("rpi/", env!("CARGO_PKG_VERSION")))
            .redirect(redirect::Policy::none())
            .connect_timeout(Duration::from_secs(30))
            .pool_idle_timeout(self.config.keep_alive);
        let client = match &self.config.proxy {
            _ if loopback => builder.no_proxy(),
            Some(proxy) => builder.proxy(Proxy::all(proxy)?.no_proxy(NoProxy::from_env())),
            None => builder,
        }
        .build()?;
        Ok(slot.get_or_init(|| client).clone())
    }

    /// TLS that trusts whichever certificate `accept` takes, in place of the system's roots.
    pub fn pinned_tls(
        accept: impl Fn(&CertificateDer<'_>) -> Result<(), rustls::Error> + Send + Sync + 'static,
    ) -> ClientConfig {
        tls(Trusted::Pinned(Box::new(accept)))
    }

    /// The cryptography that all of rpi's TLS uses.
    pub fn crypto() -> Arc<CryptoProvider> {
        #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but the alternative takes 30 ms to start")]
        Arc::new(rustls::crypto::ring::default_provider())
    }
}

/// Whether `url` names this machine or a private network.
pub(crate) fn is_private(url: &str) -> bool {
    let Ok(url) = Url::parse(url) else { return false };
    match (address(&url), url.host_str()) {
        // The last range is the shared one that overlay networks use.
        (Some(IpAddr::V4(ip)), _) => {
            ip.is_loopback() || ip.is_private() || ip.is_unspecified() || matches!(ip.octets(), [100, 64..128, ..])
        }
        (Some(IpAddr::V6(ip)), _) => ip.is_loopback() || ip.is_unique_local(),
        (None, Some(host)) => {
            !host.contains('.') || [".localhost", ".local", ".lan", ".internal"].iter().any(|end| host.ends_with(end))
        }
        (None, None) => false,
    }
}

fn address(url: &Url) -> Option<IpAddr> {
    url.host_str()?.trim_matches(['[', ']']).parse().ok()
}

fn tls(trusted: Trusted) -> ClientConfig {
    let crypto = Network::crypto();
    ClientConfig::builder_with_provider(crypto.clone())
        .with_safe_default_protocol_versions()
        .expect("ring supports the default versions")
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(Judge { crypto, trusted }))
        .with_no_client_auth()
}

/// Decides on a server's certificate. The signatures of the handshake are checked the same way for any.
struct Judge {
    crypto: Arc<CryptoProvider>,
    trusted: Trusted,
}

type Pin = dyn Fn(&CertificateDer<'_>) -> Result<(), rustls::Error> + Send + Sync;

enum Trusted {
    /// The platform's verifier, built when the first certificate arrives.
    SystemRoots(OnceLock<Result<Verifier, rustls::Error>>),
    Pinned(Box<Pin>),
}

impl std::fmt::Debug for Judge {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("Judge")
    }
}

impl ServerCertVerifier for Judge {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let verifier = match &self.trusted {
            Trusted::SystemRoots(roots) => roots.get_or_init(|| Verifier::new(self.crypto.clone())),
            Trusted::Pinned(accept) => return accept(certificate).map(|()| ServerCertVerified::assertion()),
        };
        verifier.as_ref().map_err(Clone::clone)?.verify_server_cert(certificate, intermediates, name, ocsp, now)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.crypto.signature_verification_algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.crypto.signature_verification_algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.crypto.signature_verification_algorithms.supported_schemes()
    }
}
