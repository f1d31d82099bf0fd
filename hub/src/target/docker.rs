//! Running commands in a container. Nothing here creates, starts, stops or removes one.

use std::error::Error as _;

use bollard::{
    Docker,
    container::LogOutput,
    errors::Error,
    exec::{CreateExecOptions, StartExecResults},
};
use futures_util::StreamExt;
use serde::Serialize;
use simplex_schemas::config::TargetKeys;
use tokio::io::{AsyncWriteExt, BufReader};

use super::{
    TargetError,
    runner::{Exec, MAX_TEXT_BYTES},
};

const PIPE_BYTES: usize = 64 << 10;

#[derive(Serialize)]
pub(crate) struct Container {
    name: String,
    image: String,
}

/// As the `docker` command does: by `DOCKER_HOST`, or else the current context.
async fn connect() -> Result<Docker, Error> {
    Docker::connect_with_defaults()?.negotiate_version().await
}

pub(crate) async fn containers() -> Result<Vec<Container>, TargetError> {
    let listed = async { connect().await?.list_containers(None).await }.await;
    let described =
        listed.map_err(|error| explain(&error, ""))?.into_iter().filter_map(|container| {
            let name = container.names?.first()?.trim_start_matches('/').to_owned();
            Some(Container { name, image: container.image.unwrap_or_default() })
        });
    Ok(described.collect())
}

pub(super) async fn exec(target: &TargetKeys, command: &[&str]) -> Result<Exec, TargetError> {
    let options = CreateExecOptions {
        attach_stdin: Some(true),
        attach_stdout: Some(true),
        attach_stderr: Some(true),
        cmd: Some(command.to_vec()),
        user: target.user.as_deref(),
        ..Default::default()
    };
    let started = async {
        let docker = connect().await?;
        docker.start_exec(&docker.create_exec(&target.container, options).await?.id, None).await
    };
    let StartExecResults::Attached { mut output, input } =
        started.await.map_err(|e| explain(&e, &target.container))?
    else {
        unreachable!("it was not asked to detach")
    };
    // The connection carries both directions, so only an explicit shutdown ends the command's input.
    let ((near_input, mut far_input), (near_output, mut far_output)) =
        (tokio::io::duplex(PIPE_BYTES), tokio::io::duplex(PIPE_BYTES));
    tokio::spawn(async move {
        let mut input = input;
        let _ = tokio::io::copy(&mut far_input, &mut input).await;
        input.shutdown().await
    });
    let errors = tokio::spawn(async move {
        let mut errors = Vec::new();
        while let Some(Ok(piece)) = output.next().await {
            match piece {
                LogOutput::StdErr { message } if errors.len() < MAX_TEXT_BYTES as usize => {
                    errors.extend(message)
                }
                LogOutput::StdErr { .. } => {}
                other if far_output.write_all(other.as_ref()).await.is_err() => break,
                _ => {}
            }
        }
        String::from_utf8_lossy(&errors).into_owned()
    });
    Ok(Exec { input: Box::new(near_input), output: BufReader::new(Box::new(near_output)), errors })
}

fn explain(error: &Error, container: &str) -> TargetError {
    let causes = std::iter::successors(error.source(), |&cause| cause.source());
    let cause = causes.last().map_or_else(|| error.to_string(), ToString::to_string);
    match error {
        Error::DockerResponseServerError { status_code: 404, .. } => TargetError::Gone(format!(
            "There is no such container: {container}. Check `docker ps`."
        )),
        Error::DockerResponseServerError { status_code: 409, message }
            if message.contains("not running") =>
        {
            TargetError::Stopped(format!(
                "The container {container} is stopped. Start it with `docker start`."
            ))
        }
        Error::DockerResponseServerError { message, .. } => TargetError::Unreachable(format!(
            "Docker refused to run a command in {container}: {message}."
        )),
        _ if cause.contains("Permission denied") => TargetError::Unreachable(
            "The Hub has no permission on Docker's socket. Add its user to the group `docker`."
                .into(),
        ),
        _ => TargetError::Unreachable(format!(
            "Cannot reach the Docker daemon: {cause}. Start it, or check DOCKER_HOST and `docker context show`."
        )),
    }
}
