//! `delegate`: a task for a sub-agent.

use crate::config::{Agent, Parameter};
use crate::tools::arguments::{Arguments, Object};
use crate::tools::kind::{Action, Delegation, Kind, Offered, Plan};

pub struct Delegate {
    pub parameters: Vec<Parameter>,
    pub agents: Vec<Agent>,
}

impl Kind for Delegate {
    fn belongs_to_chats(&self) -> bool {
        true
    }

    fn plan(&self, _: Offered<'_>, given: Object) -> Result<Plan<Box<dyn Action>>, String> {
        let arguments = Arguments::check(&self.parameters, given)?;
        let agent = self.agents.iter().find(|agent| agent.name == arguments.text("agent"));
        let agent = agent.expect("the name was checked against the choices").clone();
        Ok(Plan::Delegate(Delegation { agent, task: arguments.text("task").into() }))
    }
}
