//! An agent with a typed tool of its own, driven by a scripted model.

use rpi_agent::ai::ScriptedProvider;
use rpi_agent::{Agent, tool};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Sum {
    /// The numbers to add.
    numbers: Vec<i64>,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let add = tool("add", "Add numbers.", async |sum: Sum| Ok(sum.numbers.iter().sum::<i64>().to_string()));
    let model = ScriptedProvider::new().call("add", serde_json::json!({ "numbers": [2, 40] })).say("It is 42.");
    let mut agent = Agent::new(model).tool(add);
    println!("{}", agent.prompt("What is 2 + 40?").await?);
    assert_eq!(agent.messages()[2].text(), "42");
    Ok(())
}

#[test]
fn it_runs() {
    main().unwrap();
}
