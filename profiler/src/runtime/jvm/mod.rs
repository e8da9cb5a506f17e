//! HotSpot, from JDK 17. It writes a perf map when it exits, or when asked.

mod attach;

use anyhow::{Context, ensure};

use super::{Engine, JitProcess, Place, Reach, Runtime};

pub struct Jvm;

static ENGINE: Engine = Engine {
    name: "Java",
    is_in: |file| file == "libjvm.so",
    variable: "JAVA_TOOL_OPTIONS",
    // The first keeps a JVM that predates the last from refusing to start.
    options: "-XX:+IgnoreUnrecognizedVMOptions -XX:+UnlockDiagnosticVMOptions \
              -XX:+PreserveFramePointer -XX:+DumpPerfMapAtExit",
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

/// Whether the last word on a flag, in the environment and then on the command line, turns it on.
fn is_on(process: &JitProcess, flag: &str) -> bool {
    let settings = ["environ", "cmdline"]
        .map(|file| process.read_proc(file).unwrap_or_default())
        .join("\0");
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
