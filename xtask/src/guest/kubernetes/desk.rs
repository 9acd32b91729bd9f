//! Runs `kubectl` and `helm` for a test, since in an emulated guest each would take many seconds.
//!
//! The test puts `ask.json` in a shared folder, and waits for `answer.json`.

use super::plane::Plane;
use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::{Value, json};
use std::fs;
use std::io::{Seek, Write};
use std::time::Duration;

pub fn attend(mut plane: Plane, test: impl FnOnce() -> Result<()> + Send) -> Result<()> {
    let [ask, draft, answer] =
        ["ask.json", "answer.draft", "answer.json"].map(|it| plane.desk.join(it));
    std::thread::scope(|scope| {
        let test = scope.spawn(test);
        while !test.is_finished() {
            let Ok(asked) = fs::read(&ask) else {
                std::thread::sleep(Duration::from_millis(20));
                continue;
            };
            fs::remove_file(&ask)?;
            let reply = match carry_out(&mut plane, &serde_json::from_slice(&asked)?) {
                Ok(output) => json!({"Ok": output}),
                Err(error) => json!({"Err": format!("{error:#}")}),
            };
            fs::write(&draft, reply.to_string())?;
            fs::rename(&draft, &answer)?;
        }
        test.join().map_err(|_| anyhow!("the test's thread panicked"))?
    })
}

fn carry_out(plane: &mut Plane, asked: &Value) -> Result<String> {
    let mut words = asked["words"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let mut client = match words.next().context("nothing was asked")? {
        "start-api-server" => return plane.start_api_server().map(|()| String::new()),
        "stop-api-server" => {
            plane.stop_api_server();
            return Ok(String::new());
        }
        name @ ("kubectl" | "helm") => plane.client(name)?,
        other => bail!("{other} is not offered"),
    };
    let mut input = tempfile::tempfile()?;
    input.write_all(asked["input"].as_str().unwrap_or_default().as_bytes())?;
    input.rewind()?;
    let output = client.args(words).stdin(input).output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}
