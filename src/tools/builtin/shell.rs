//! `shell`: a script, inside the sandbox.

use std::sync::Arc;
use std::time::Duration;

use crate::config::Parameter;
use crate::tools::arguments::{Arguments, Object};
use crate::tools::kind::{Action, Kind, Offered, Plan};
use crate::tools::program::Program;
use crate::tools::sandbox::Sandbox;

pub struct Shell {
    pub parameters: Vec<Parameter>,
    pub sandbox: Arc<Sandbox>,
    pub timeout: Option<Duration>,
}

impl Kind for Shell {
    fn plan(&self, _: Offered<'_>, given: Object) -> Result<Plan<Box<dyn Action>>, String> {
        let script = Arguments::check(&self.parameters, given)?.text("command").to_owned();
        let argv = vec!["/bin/sh".into(), "-c".into(), script];
        let sandbox = Some(self.sandbox.clone());
        // The sandbox hides more than confinement does.
        let confine = self.sandbox.is_enforced().then_some(false);
        Program { argv, sandbox, confine, timeout: self.timeout, ..Program::default() }.plan()
    }
}
