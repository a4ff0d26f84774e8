//! The commands that make, reach, pause and delete a virtual cluster under the chart.

mod background;
mod connect;
mod create;
mod delete;
mod list;
mod pause;

use std::process::ExitCode;

use self::{
    background::Background, connect::Connect, create::Create, delete::Delete, list::List,
    pause::Switch,
};
use crate::Error;

#[derive(clap::Subcommand)]
pub(crate) enum Lifecycle {
    /// Install a virtual cluster with the chart, wait until it is ready, and connect to it
    Create(Create),
    /// Make a virtual cluster the current context, or run one command in it
    Connect(Connect),
    /// Show the host's virtual clusters
    List(List),
    /// Stop a virtual cluster and all its pods, and keep its data
    Pause(Switch),
    /// Start a paused virtual cluster and its pods again
    Resume(Switch),
    /// Delete a virtual cluster with all that it has on the host, and wait until that is gone
    Delete(Delete),
    /// What kubectl runs for a context of `connect`
    #[command(hide = true)]
    Credential(Background),
    /// Forward a local port, until it has been idle for a while
    #[command(hide = true)]
    Forward(Background),
}

impl Lifecycle {
    pub(crate) async fn run(self) -> Result<ExitCode, Error> {
        match self {
            Self::Connect(command) => return command.run().await,
            Self::Create(command) => command.run().await?,
            Self::List(command) => command.run().await?,
            Self::Pause(command) => command.pause().await?,
            Self::Resume(command) => command.resume().await?,
            Self::Delete(command) => command.run().await?,
            Self::Credential(command) => command.credential().await?,
            Self::Forward(command) => command.forward().await?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
