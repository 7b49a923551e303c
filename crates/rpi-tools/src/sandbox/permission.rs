//! The questions that the sandbox puts to the user, and what the model hears when the answer is no.

use std::path::Path;

use rpi_agent::{Call, ToolError, Unanswered};
use rpi_protocol::{Choice, Permission, Question, QuestionDetail};

pub struct Ask {
    title: String,
    details: Vec<QuestionDetail>,
    /// The title of the choice that allows more than this call, if there is one.
    always: Option<String>,
    /// How a user who cannot be asked would allow it.
    remedy: String,
}

impl Ask {
    pub fn gate(title: &str, details: Vec<QuestionDetail>) -> Self {
        let remedy = "--permission-gate needs somebody to answer; run rpi without it".to_owned();
        Self { title: title.to_owned(), details, always: None, remedy }
    }

    pub fn exemption(title: &str, mut details: Vec<QuestionDetail>, reason: &str, folder: Option<&Path>) -> Self {
        details.push(QuestionDetail::Text(format!("The model's reason: {reason}")));
        let always = folder.map(|folder| format!("Allow writes in {} from now on", folder.display()));
        let folder = folder.unwrap_or(Path::new("DIR")).display();
        let remedy = format!("The user can allow it by starting rpi with --allow-write {folder} or --sandbox off");
        Self { title: title.to_owned(), details, always, remedy }
    }

    pub fn unconfined(mut details: Vec<QuestionDetail>, cause: &str) -> Self {
        details.push(QuestionDetail::Text(format!("There is no sandbox here: {cause}.")));
        Self {
            title: "Run this command without a sandbox?".to_owned(),
            details,
            always: Some("Allow all commands in this session".to_owned()),
            remedy: format!(
                "There is no sandbox here ({cause}), so commands need rpi to be started with --sandbox off"
            ),
        }
    }

    /// Waits for the user's leave. Anything but a clear yes is an error for the model.
    pub async fn put(self, call: &Call) -> Result<Permission, ToolError> {
        let offers = [
            (Some("Allow once".to_owned()), Permission::AllowOnce),
            (self.always, Permission::AllowAlways),
            (Some("Don't allow".to_owned()), Permission::RejectOnce),
        ];
        let choice = |(title, permission): (Option<String>, _)| {
            Some(Choice { title: title?, description: None, permission: Some(permission) })
        };
        let choices: Vec<_> = offers.into_iter().filter_map(choice).collect();
        let question = Question {
            title: self.title,
            details: self.details,
            choices: choices.clone(),
            freeform: true,
            ..Question::default()
        };
        let answer = match call.ask(question).await {
            Err(Unanswered::NobodyToAsk) => {
                return Err(format!("Not allowed: there is nobody to ask. {}.", self.remedy).into());
            }
            Err(Unanswered::Dismissed) => Default::default(),
            Ok(answer) => answer,
        };
        let chosen = if let [index] = answer.choices[..] { choices.get(index) } else { None };
        match (chosen.and_then(|choice| choice.permission), answer.text.filter(|text| !text.trim().is_empty())) {
            (Some(permission @ (Permission::AllowOnce | Permission::AllowAlways)), _) => Ok(permission),
            (_, Some(reason)) => Err(format!("The user did not allow this, and said: {reason}").into()),
            (_, None) => Err("The user did not allow this. Do not look for a way around it.".into()),
        }
    }
}
