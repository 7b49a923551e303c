//! Finds a command's processes among all those on the system.

use std::collections::HashSet;

use rustix::process::Pid;

struct Process {
    pid: Pid,
    /// Its parent, and the leader of its session or group.
    relatives: [Option<Pid>; 2],
    marked: bool,
}

/// The processes that are `roots` or whose environment holds `mark`, with all that descend from them or share a session
/// that one of them leads.
pub fn members(mark: &str, mut roots: HashSet<Pid>) -> HashSet<Pid> {
    let table = list(mark);
    roots.extend(table.iter().filter(|process| process.marked).map(|process| process.pid));
    loop {
        let count = roots.len();
        for process in &table {
            if process.relatives.iter().flatten().any(|relative| roots.contains(relative)) {
                roots.insert(process.pid);
            }
        }
        if roots.len() == count {
            return roots;
        }
    }
}

fn parse_pid(text: &str) -> Option<Pid> {
    Pid::from_raw(text.parse().ok().filter(|pid| *pid > 0)?)
}

/// The processes that started after this one. Any that ends meanwhile, or is not ours to inspect, is left out or unmarked.
#[cfg(target_os = "linux")]
fn list(mark: &str) -> Vec<Process> {
    use std::fs;
    use std::io::Read;

    /// A process's relatives, and when it started.
    fn status(name: &str) -> Option<([Option<Pid>; 2], u64)> {
        let mut line = [0; 1024];
        let length = fs::File::open(format!("/proc/{name}/stat")).ok()?.read(&mut line).ok()?;
        let line = String::from_utf8_lossy(&line[..length]);
        // The program's name comes before these fields, and may hold anything.
        let fields: Vec<_> = line.rsplit_once(") ")?.1.split(' ').collect();
        Some(([parse_pid(fields.get(1)?), parse_pid(fields.get(3)?)], fields.get(19)?.parse().ok()?))
    }

    let own_start = status("self").map_or(0, |(_, started)| started);
    let process = |entry: fs::DirEntry| {
        let name = entry.file_name().into_string().ok()?;
        let pid = parse_pid(&name)?;
        let (relatives, _) = status(&name).filter(|(_, started)| *started >= own_start)?;
        let environment = fs::read(entry.path().join("environ")).unwrap_or_default();
        let marked = environment.split(|byte| *byte == 0).any(|variable| variable.starts_with(mark.as_bytes()));
        Some(Process { pid, relatives, marked })
    };
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(process).collect()
}

#[cfg(not(target_os = "linux"))]
fn list(mark: &str) -> Vec<Process> {
    let environment = if cfg!(target_vendor = "apple") { "-E" } else { "-e" };
    let listing =
        std::process::Command::new("/bin/ps").args(["-axww", environment, "-o", "pid=,ppid=,pgid=,command="]).output();
    let process = |line: &str| {
        let mut ids = line.split_whitespace().map(parse_pid);
        Some(Process { pid: ids.next()??, relatives: [ids.next()?, ids.next()?], marked: line.contains(mark) })
    };
    // Without `ps`, the command's process group is still killed.
    String::from_utf8_lossy(&listing.map(|listing| listing.stdout).unwrap_or_default())
        .lines()
        .filter_map(process)
        .collect()
}
