//! The smallest agent. With `ANTHROPIC_API_KEY` set it asks Claude; without, a scripted model answers.

use rpi_agent::Agent;
use rpi_agent::ai::{Catalogue, Credential, HttpProvider, Network, ScriptedProvider};
use rpi_agent::protocol::{Delta, Event};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("\n{} characters", ask(std::env::var("ANTHROPIC_API_KEY").ok()).await?.len());
    Ok(())
}

async fn ask(key: Option<String>) -> Result<String, Box<dyn std::error::Error>> {
    let agent = match key {
        Some(key) => {
            let model = Catalogue::built_in().model("anthropic", "claude-haiku-5-5").ok_or("no such provider")?;
            Agent::new(HttpProvider::new(model, &Credential::key(key), &Network::default())?)
        }
        None => Agent::new(ScriptedProvider::new().say("Hello from a script.")),
    };
    let mut agent = agent.system("Answer in one sentence.").on_event(|event| {
        if let Event::Delta(Delta::Append { text, .. }) = event {
            print!("{text}");
        }
    });
    Ok(agent.prompt("Say hello.").await?)
}

#[tokio::test]
async fn it_answers_offline() {
    assert_eq!(ask(None).await.unwrap(), "Hello from a script.");
}
