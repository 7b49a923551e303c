//! The extensions that a session gets.

use std::sync::Arc;

use rpi_extensions::mcp::{Mcp, Surroundings};
use rpi_harness::{Extension, WeakSessionHandle};
use rpi_protocol::Notice;

use super::CliHost;
use crate::mcp;

impl CliHost {
    pub(super) fn load_extensions(&mut self, session: &WeakSessionHandle) -> Vec<Arc<dyn Extension>> {
        [self.load_mcp(session), self.load_plugins(session)].into_iter().flatten().collect()
    }

    /// Servers that are running and unchanged go on. Without any, only a person needs the `/mcp` command.
    fn load_mcp(&mut self, session: &WeakSessionHandle) -> Option<Arc<dyn Extension>> {
        let files =
            if self.args.resources.no_extensions { Vec::new() } else { self.layers.both(&self.env, "mcp.json") };
        let mut warnings = Vec::new();
        let servers = mcp::servers(&self.env, &files, &self.args.mcp_servers, &mut warnings);
        warnings.into_iter().for_each(|warning| session.notify(Notice::Warning(warning)));
        self.mcp.take_if(|(cwd, running)| *cwd != self.layers.cwd || !running.is_serving(&servers));
        if self.mcp.is_none() && (self.interactive || !servers.is_empty()) {
            let surroundings = Surroundings {
                cwd: self.layers.cwd.clone(),
                env: self.command_variables(),
                network: self.network(),
                secrets: self.env.secrets.clone(),
                session: session.clone(),
            };
            self.mcp = Some((self.layers.cwd.clone(), Arc::new(Mcp::start(servers, &surroundings))));
        }
        self.mcp.clone().map(|(_, mcp)| mcp as _)
    }
}
