//! Requests over HTTP and HTTPS, with the system's certificates and proxy settings.

use std::io::{self, Read};
use std::sync::Arc;
use std::time::Duration;

use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::{Agent, Error};

pub(super) struct Http(Agent);

pub(super) enum Failure {
    NotFound,
    /// This one answer is of no use.
    Unusable(String),
    /// Further requests to the server would fail too.
    Unreachable(String),
}

impl Http {
    /// `silence` limits each wait for the server, and `total` a whole request.
    pub(super) fn new(silence: Option<Duration>, total: Option<Duration>) -> Self {
        let roots = rustls_native_certs::load_native_certs().certs;
        let roots: Vec<_> = roots.iter().map(|der| Certificate::from_der(der).to_owned()).collect();
        #[allow(
            deprecated,
            reason = "it lacks only post-quantum key exchange, and is much the smaller one"
        )]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let tls = TlsConfig::builder()
            .unversioned_rustls_crypto_provider(provider)
            .root_certs(RootCerts::new_with_certs(&roots));
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .user_agent(concat!("proftally/", env!("CARGO_PKG_VERSION")))
            .timeout_resolve(silence)
            .timeout_connect(silence)
            .timeout_per_write(silence)
            .timeout_per_read(silence)
            .timeout_global(total);
        Self(config.build().new_agent())
    }

    /// The body at `url`. Reading it fails beyond `max_size` bytes.
    pub(super) fn get(&self, url: &str, max_size: Option<u64>) -> Result<impl Read, Failure> {
        let body = self.0.get(url).call().map_err(Failure::of_request)?.into_body();
        // ureq refuses a body that reaches its limit.
        let limit = max_size.map_or(u64::MAX, |size| size.saturating_add(1));
        Ok(body.into_with_config().limit(limit).reader())
    }
}

impl Failure {
    pub(super) fn of_transfer(error: io::Error) -> Self {
        match Error::from(error) {
            Error::Io(error) => Self::Unusable(error.to_string()),
            error => Self::of_request(error),
        }
    }

    fn of_request(error: Error) -> Self {
        match error {
            Error::StatusCode(404) => Self::NotFound,
            Error::StatusCode(status) => Self::Unusable(format!("the server answered {status}")),
            Error::BodyExceedsLimit(_) => {
                Self::Unusable("it is larger than DEBUGINFOD_MAXSIZE".to_owned())
            }
            Error::Timeout(ureq::Timeout::Global) => {
                Self::Unusable("it took longer than DEBUGINFOD_MAXTIME".to_owned())
            }
            Error::Timeout(_) => {
                Self::Unreachable("no answer came within DEBUGINFOD_TIMEOUT".to_owned())
            }
            // Their text repeats the address, which may hold a password.
            Error::BadUri(_) | Error::Http(_) => {
                Self::Unreachable("that is no http or https address".to_owned())
            }
            Error::Io(error) => Self::Unreachable(error.to_string()),
            error => Self::Unreachable(error.to_string()),
        }
    }
}
