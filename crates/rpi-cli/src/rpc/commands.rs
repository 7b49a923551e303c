//! Carries out each command through the session's own.

use std::sync::Arc;

use rpi_agent::blocking;
use rpi_protocol::{
    Block, Command, CommandSource, Content, Delivery, Error, ErrorCode, HostCommand, Image, Message, Prompt, Reply, ask,
};
use rpi_tools::FileAccess;
use serde_json::{Value, json};

use super::line::Caller;
use super::request::{Answer, Branch, ExternalToolSpec, PromptRequest, Request};
use super::{Accepted, Handled, Rpc, client, content, data, invalid};

impl Rpc {
    pub(super) async fn handle(&mut self, caller: &Caller, request: Request) -> Handled {
        match request {
            Request::Prompt(prompt) => self.prompt(prompt).await,
            Request::Compact { custom_instructions: instructions } => {
                self.start(Command::Compact { instructions }, Accepted::Compaction(None)).await?;
                data(json!({ "accepted": true }))
            }
            Request::ResumePending => {
                let resumed = self.start(Command::Continue, Accepted::Prompt).await? != Reply::Done;
                self.resumes += u64::from(resumed);
                data(if resumed { json!({ "accepted": true, "resumed": true }) } else { json!({ "resumed": false }) })
            }
            Request::Abort => self.done(Command::Abort, json!({ "aborted": true })).await,
            Request::Stop => {
                self.stopping = true;
                data(json!({ "stopped": true }))
            }
            Request::Ping => data(json!({ "pong": true })),
            Request::GetState => self.state().await,
            Request::GetStats => data(self.stats().await?),

            Request::QueueMessage { message, deliver_as } => {
                self.queue(message, None, deliver_as.map_or(Delivery::FollowUp, Into::into)).await
            }
            Request::Steer { message, images } => self.queue(message, images, Delivery::Steer).await,
            Request::FollowUp { message, images } => self.queue(message, images, Delivery::FollowUp).await,
            Request::GetQueue { include_completed } => self.queue_items(include_completed == Some(true)).await,
            Request::CancelQueued { entry_id } => self.cancel_queued(entry_id).await,
            Request::ClearQueue => {
                let cleared = ask!(self.client, Command::Dequeue { id: None }, Reply::Dequeued(cleared) => cleared);
                let [steering, follow_up] = super::state::queued_texts(&cleared);
                data(json!({ "cleared": cleared.len(), "steering": steering, "followUp": follow_up }))
            }

            Request::GetAvailableModels => {
                data(json!({ "models": self.models().await?.iter().map(super::state::model).collect::<Value>() }))
            }
            Request::SetModel { model_id, provider } => self.set_model(model_id, provider).await,
            Request::GetAvailableThinkingLevels => {
                data(json!({ "levels": self.client.snapshot().await?.state.model.unwrap_or_default().thinking_levels }))
            }
            Request::SetThinkingLevel { level } => {
                self.done(Command::SetThinking { level }, json!({ "thinkingLevel": level })).await
            }
            Request::GetAvailableTools => {
                let [all, active] = super::state::tool_names(&self.client.snapshot().await?.state);
                data(json!({ "tools": all, "activeTools": active }))
            }
            Request::SetActiveTools { tools } => {
                self.done(Command::SetTools { names: tools.clone() }, json!({ "activeTools": tools })).await
            }
            Request::GetAuthStatus => self.auth_status().await,
            Request::SetApiKey { provider, api_key: key } => {
                let saved =
                    json!({ "provider": provider, "ready": true, "source": "auth.json", "requiresRestart": false });
                self.done(Command::Host(HostCommand::Login { provider, key }), saved).await
            }
            Request::Oauth { provider } => Err(Error::new(
                ErrorCode::Unsupported,
                format!("rpi has no OAuth login; give {provider} a key with set_api_key"),
            )),
            Request::GetCommands => {
                let mut commands = self.client.snapshot().await?.state.commands;
                commands.retain(|command| command.source == CommandSource::Extension);
                data(json!({ "commands": commands }))
            }
            Request::ExecuteCommand { command: name, args } => {
                // Not awaited here, since the command may open a dialog first.
                let sent = self.client.commands.send(Command::RunCommand { name, arguments: args.unwrap_or_default() });
                self.executing.insert(sent, caller.clone());
                Ok(None)
            }

            Request::Navigate { target_id, summarize, custom_instructions } => {
                self.navigate(caller, target_id, summarize == Some(true), custom_instructions).await
            }
            Request::SetLabel { entry_id, label } => self.done(Command::SetLabel { entry_id, label }, json!({})).await,
            Request::GetMessages { limit, before_id } => self.messages(limit, before_id).await,
            Request::GetMessageSummaries(query) => self.summaries(query).await,
            Request::GetMessageWindow(query) => self.window(query).await,
            Request::GetHistory { limit, after_seq, before_seq } => self.history(limit, after_seq, before_seq).await,
            Request::GetSessionBranch(Branch(query)) => data(
                ask!(self.client, Command::GetCustomEntries(query), Reply::Entries(page) => page.into_branch_result()),
            ),
            Request::GetToolProgramBranch(_) => {
                data(ask!(self.client, Command::GetIdentity, Reply::Identity(identity) => identity))
            }
            Request::AppendEntry { custom_type, data: body } => {
                let append = Command::AppendEntry { custom_type: custom_type.clone(), data: body };
                data(
                    json!({ "entryId": ask!(self.client, append, Reply::Appended { id } => id), "customType": custom_type }),
                )
            }

            Request::ConfigureFileIo { read_text, write_text } => {
                self.require_idle("configure file I/O")?;
                self.session.set_file_access(FileAccess::new(
                    Arc::new(client::Files(self.peer.clone())),
                    read_text,
                    write_text,
                ));
                data(json!({ "readText": read_text, "writeText": write_text }))
            }
            Request::ConfigureExternalTools { tools } => self.configure_tools(tools).await,
            Request::FileIoResponse(Answer { request_id, rest })
            | Request::ExternalToolResponse(Answer { request_id, rest }) => {
                data(json!({ "accepted": self.peer.answer(&request_id, rest.into()) }))
            }
            Request::UiDialogResponse { request_id, answer, cancelled } => {
                self.answer_dialog(request_id, answer.filter(|_| cancelled != Some(true))).await
            }
            request => self.handle_pi(caller, request).await,
        }
    }

    /// Sends a command whose success is all that there is to tell.
    pub(super) async fn done(&mut self, command: Command, reply: Value) -> Handled {
        self.client.call(command).await?;
        data(reply)
    }

    async fn prompt(&mut self, request: PromptRequest) -> Handled {
        let content = match request.content_blocks {
            Some(values) => {
                let blocks = blocking(move || content::check_blocks(&values)).await?;
                let has_images = blocks.iter().any(|block| matches!(block, Block::Image(_)));
                if has_images && self.client.snapshot().await?.state.model.is_some_and(|model| !model.images) {
                    return Err(invalid("selected model does not support image input"));
                }
                Content::Blocks(blocks)
            }
            None => match request.message.or(request.content).or(request.prompt) {
                Some(Value::String(text)) => self.compose(text, request.images).await?,
                _ => return Err(invalid("prompt requires a string `message`, or `contentBlocks`")),
            },
        };
        let prompt = Prompt { delivery: request.streaming_behavior.map(Into::into), ..Prompt::new(content) };
        data(match self.start(Command::Prompt(prompt), Accepted::Prompt).await? {
            Reply::Queued { id } => json!({ "accepted": true, "disposition": "queued", "entryId": id }),
            _ => json!({ "accepted": true }),
        })
    }

    async fn queue(&mut self, text: String, images: Option<Vec<Image>>, delivery: Delivery) -> Handled {
        if text.trim().is_empty() && images.is_none() {
            return Err(invalid("a queued message must not be blank"));
        }
        let message = Box::new(Message::user(self.compose(text, images).await?));
        let id = ask!(self.client, Command::Queue { message, delivery }, Reply::Queued { id } => id);
        data(json!({ "accepted": true, "entryId": id, "queue": delivery }))
    }

    async fn compose(&mut self, mut text: String, images: Option<Vec<Image>>) -> Result<Content, Error> {
        if text.starts_with('/') {
            text = ask!(self.client, Command::Expand { text }, Reply::Text(text) => text);
        }
        Ok(match images.filter(|images| !images.is_empty()) {
            Some(images) => {
                Content::Blocks([Block::text(text)].into_iter().chain(images.into_iter().map(Block::Image)).collect())
            }
            None => Content::Text(text),
        })
    }

    async fn set_model(&mut self, id: String, provider: Option<String>) -> Handled {
        self.require_idle("set the model")?;
        let mut models = ask!(self.client, Command::ListModels, Reply::Models(models) => models);
        models.retain(|model| {
            model.id.eq_ignore_ascii_case(&id)
                && provider.as_ref().is_none_or(|it| it.eq_ignore_ascii_case(&model.provider))
        });
        let model = models.iter().find(|model| model.ready).or(models.first());
        let model = model.ok_or_else(|| Error::new(ErrorCode::NotFound, format!("unknown model: {id}")))?;
        let pattern = model.full_id();
        self.done(Command::SetModel { pattern }, json!({ "modelId": id, "provider": provider })).await
    }

    async fn configure_tools(&mut self, specs: Vec<ExternalToolSpec>) -> Handled {
        self.require_idle("configure external tools")?;
        let tools = client::external_tools(&self.peer, specs)?;
        let names: Vec<_> = tools.iter().map(|tool| tool.spec().name.clone()).collect();
        self.session.provide_tools("rpc", tools);
        let [_, mut active] = super::state::tool_names(&self.client.snapshot().await?.state);
        let left_out: Vec<_> = names.iter().filter(|name| !active.contains(name)).cloned().collect();
        if !left_out.is_empty() {
            active.extend(left_out);
            self.client.call(Command::SetTools { names: active.clone() }).await?;
        }
        data(json!({ "tools": names, "activeTools": active }))
    }
}
