//! Where instructions, skills and templates are looked for. Of two with one name, the first found wins.

use std::path::{Path, PathBuf};

use rpi_harness::resources::Resources;

use super::Environment;
use super::settings::SettingsFile;
use crate::args::ResourceArgs;

/// The two layers of configuration for one working folder.
#[derive(Default)]
pub(crate) struct Layers {
    pub cwd: PathBuf,
    pub trusted: bool,
    /// The project's `.rpi` folder, if it is trusted.
    pub project: Option<PathBuf>,
    pub project_settings: SettingsFile,
    /// The global settings, with the project's laid over them.
    pub settings: SettingsFile,
}

impl Layers {
    /// `name` in the project, then in the global folder.
    pub fn both(&self, env: &Environment, name: &str) -> Vec<PathBuf> {
        self.project.iter().chain([&env.agent]).map(|folder| folder.join(name)).collect()
    }
}

/// The folders of the packages that are linked into a project's `.rpi` folder, by name.
pub(crate) fn packages_in(project: &Path) -> Vec<PathBuf> {
    let entries = project.join("packages").read_dir().into_iter().flatten().flatten();
    let shown = entries.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    let mut folders: Vec<_> = shown.map(|entry| entry.path()).collect();
    folders.sort();
    folders
}

pub(crate) fn load(env: &Environment, layers: &Layers, args: &ResourceArgs) -> Resources {
    let mut resources = Resources::default();
    resources.system_prompt = args.system_prompt.clone().or_else(|| resources.first_of(layers.both(env, "SYSTEM.md")));
    for text in &args.append_system_prompt {
        let file = Some(env.cwd.join(text)).filter(|file| file.is_file());
        let text = if file.is_some() { resources.first_of(file) } else { Some(text.clone()) };
        resources.appended.extend(text);
    }
    if args.append_system_prompt.is_empty() {
        resources.appended = resources.first_of(layers.both(env, "APPEND_SYSTEM.md")).into_iter().collect();
    }
    if !args.no_context_files {
        resources.load_instructions(&env.agent, &layers.cwd, env.home.as_deref(), layers.trusted);
    }
    let search = Search { env, layers, with_global: !args.project_only && !args.local_only };
    let skills = search.places("skills", |settings| &settings.skill_dirs, !args.no_skills, &args.skill, &mut resources);
    skills.iter().for_each(|path| resources.load_skills(path));
    let find_templates = !args.no_prompt_templates;
    let templates =
        search.places("prompts", |it| &it.prompt_dirs, find_templates, &args.prompt_template, &mut resources);
    templates.iter().for_each(|path| resources.load_templates(path));
    resources
}

struct Search<'a> {
    env: &'a Environment,
    layers: &'a Layers,
    with_global: bool,
}

impl Search<'_> {
    /// The existing paths for one kind of resource. One that the user named, and that is missing, gets a warning.
    fn places(
        &self,
        kind: &str,
        declared: fn(&SettingsFile) -> &Option<Vec<PathBuf>>,
        discover: bool,
        from_flags: &[PathBuf],
        resources: &mut Resources,
    ) -> Vec<PathBuf> {
        let Self { env, layers, .. } = self;
        let named = |base: &Path, paths: &[PathBuf]| {
            paths.iter().map(|path| (env.resolve(base, path), true)).collect::<Vec<_>>()
        };
        let shared =
            |base: Option<&Path>| base.filter(|_| kind == "skills").map(|base| (base.join(".agents/skills"), false));
        let mut places = Vec::new();
        if let Some(project) = layers.project.as_ref().filter(|_| discover) {
            places.extend(named(&layers.cwd, declared(&layers.project_settings).as_deref().unwrap_or_default()));
            places.extend(packages_in(project).iter().chain([project]).map(|folder| (folder.join(kind), false)));
            places.extend(shared(Some(&layers.cwd)));
        }
        if discover && self.with_global {
            places.extend(named(&env.agent.join(kind), declared(&layers.settings).as_deref().unwrap_or_default()));
            places.push((env.agent.join(kind), false));
            places.extend(shared(env.home.as_deref()));
        }
        places.extend(named(&env.cwd, from_flags));
        let (found, missing): (Vec<_>, Vec<_>) = places.into_iter().partition(|(path, _)| path.exists());
        let missing = missing.into_iter().filter(|(_, named)| *named);
        resources
            .warnings
            .extend(missing.map(|(path, _)| format!("{} does not exist, so no {kind} come from it", path.display())));
        found.into_iter().map(|(path, _)| path).collect()
    }
}
