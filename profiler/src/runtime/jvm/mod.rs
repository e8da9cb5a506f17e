//! HotSpot, from JDK 17. It writes a perf map when it exits, or when asked.

mod attach;

use std::io::Read;

use anyhow::{Context, ensure};

use super::{Engine, JitProcess, Place, Reach, Runtime};
use crate::process::Root;

pub struct Jvm;

static ENGINE: Engine = Engine {
    name: "Java",
    is_in: |file| file == "libjvm.so",
    variable: "JAVA_TOOL_OPTIONS",
    // The first keeps a JVM that predates the last from refusing to start.
    options: "-XX:+IgnoreUnrecognizedVMOptions -XX:+UnlockDiagnosticVMOptions \
              -XX:+PreserveFramePointer -XX:+DumpPerfMapAtExit",
    caveat: Some((
        "Interpreter",
        "`Interpreter` stands for Java methods that were not compiled yet, which the JVM does not name; \
         a longer warm-up, or -XX:CompileThresholdScaling=0.05, leaves fewer",
    )),
    remedy: "start java (17 or later) with -XX:+PreserveFramePointer, or run `jcmd PID Compiler.perfmap`",
};

impl Runtime for Jvm {
    fn engine(&self) -> Option<&'static Engine> {
        Some(&ENGINE)
    }

    /// Reads `RESULT package.Class.method(PARAMETERS)`.
    fn read_jit_name(&self, name: &str) -> Option<Place> {
        let (head, _) = name.strip_suffix(')')?.split_once('(')?;
        let (result, method) = head.split_once(' ')?;
        let is_method = method.contains('.') && !method.contains(' ') && !result.contains(':');
        is_method.then(|| Place::only_function(method))
    }

    fn request_names(&self, process: &JitProcess, reach: Reach) -> anyhow::Result<()> {
        let wanted = match reach {
            Reach::Nobody => false,
            Reach::Prepared => is_on(process, "PreserveFramePointer"),
            Reach::Everybody => true,
        };
        if !wanted {
            return Ok(());
        }
        let asked = || {
            ensure!(
                !is_on(process, "DisableAttachMechanism"),
                "it runs with -XX:+DisableAttachMechanism"
            );
            attach::run(process, "Compiler.perfmap")
        };
        asked()
            .with_context(|| format!("cannot ask the JVM with pid {} for its names", process.pid))
    }

    fn stack_advice(&self, process: &JitProcess) -> Option<String> {
        (!is_on(process, "PreserveFramePointer")).then(|| {
            format!(
                "the JVM with pid {} loses callers: start it with -XX:+PreserveFramePointer",
                process.pid
            )
        })
    }
}

/// The counters that a JVM shares with its tools. Among them are its options, argument files and all.
fn performance_data(process: &JitProcess) -> Option<String> {
    const LARGEST: u64 = 1 << 20;
    let maps = process.read_proc("maps")?;
    let mapping = maps.lines().find(|line| line.contains("/hsperfdata_"))?;
    let path = format!(
        "/proc/{}/map_files/{}",
        process.pid,
        mapping.split_once(' ')?.0
    );
    let (file, mut bytes) = (Root::Ours.open(path.as_ref()).ok()?, Vec::new());
    file.take(LARGEST).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

/// Whether the last word on a flag, in the environment and then on the command line, turns it on.
fn is_on(process: &JitProcess, flag: &str) -> bool {
    let given = ["environ", "cmdline"].map(|file| process.read_proc(file));
    let settings = [performance_data(process)].into_iter().chain(given);
    let settings = Vec::from_iter(settings.flatten()).join("\0");
    let mut words = settings.split(['\0', ' ', '=', '"', '\'']).rev();
    words.find_map(|word| word.strip_prefix("-XX:")?.strip_suffix(flag)) == Some("+")
}

#[cfg(test)]
mod tests {
    use super::{Jvm, Runtime};

    #[test]
    fn methods_lose_their_types_and_stubs_stay_as_they_are() {
        let read = |name| Jvm.read_jit_name(name).map(|place| place.function);
        assert_eq!(
            read("long app.Hot.leaf(int, java.lang.String[])").unwrap(),
            "app.Hot.leaf"
        );
        assert_eq!(read("StubRoutines (1)"), None);
        assert_eq!(read("Interpreter"), None);
    }
}
