//! Node.js. V8 keeps frame pointers, and writes a perf map when told to.

use super::{Engine, Place, Runtime};

pub struct Node;

static ENGINE: Engine = Engine {
    name: "Node",
    is_in: |file| matches!(file, "node" | "nodejs") || file.starts_with("libnode.so"),
    variable: "NODE_OPTIONS",
    // Plain `--perf-basic-prof` also leaves a log file in the working directory.
    options: "--perf-basic-prof-only-functions --interpreted-frames-native-stack",
    caveat: None,
    remedy: "start node with --perf-basic-prof-only-functions --interpreted-frames-native-stack",
};

impl Runtime for Node {
    fn engine(&self) -> Option<&'static Engine> {
        Some(&ENGINE)
    }

    /// Reads `KIND:TIERname file:line:column`. All tiers of a function become one function.
    fn read_jit_name(&self, name: &str) -> Option<Place> {
        let (kind, rest) = name.split_once(':')?;
        if ![
            "JS",
            "LazyCompile",
            "Function",
            "InterpretedFunction",
            "Eval",
            "Script",
        ]
        .contains(&kind)
        {
            return None;
        }
        let rest = rest.trim_start_matches(['~', '^', '+', '*', '\'']);
        // Both the name (`get size`) and the path can hold spaces.
        let starts = [" /", " file:", " node:"]
            .iter()
            .filter_map(|start| rest.find(start));
        let start = starts
            .min()
            .or_else(|| rest.rfind(" ["))
            .or_else(|| rest.rfind(' '));
        let (function, source) = rest.split_at(start?);
        let (source, last) = split_number(&source[1..])?;
        let (file, line) = split_number(source).unwrap_or((source, last));
        let file = file.strip_prefix("file://").unwrap_or(file);
        let function = match function {
            "" => format!(
                "(anonymous {}:{line})",
                file.rsplit('/').next().unwrap_or(file)
            ),
            named => named.to_owned(),
        };
        Some(Place {
            function,
            file: file.to_owned(),
            line,
        })
    }
}

fn split_number(text: &str) -> Option<(&str, u32)> {
    let (rest, number) = text.rsplit_once(':')?;
    Some((rest, number.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use super::{Node, Runtime};

    #[test]
    fn names_lose_their_tier_and_keep_their_source() {
        for (name, expected) in [
            ("JS:*leaf /app/a.js:12:3", Some(("leaf", "/app/a.js", 12))),
            (
                "LazyCompile:~leaf /app/a.js:12",
                Some(("leaf", "/app/a.js", 12)),
            ),
            (
                "JS:^get size /my app/a.js:2:15",
                Some(("get size", "/my app/a.js", 2)),
            ),
            (
                "JS:+run file:///app/a.mjs:7:1",
                Some(("run", "/app/a.mjs", 7)),
            ),
            (
                "JS:~ node:internal/timers:5:9",
                Some(("(anonymous timers:5)", "node:internal/timers", 5)),
            ),
            (
                "JS:*spin [worker eval]:3:1",
                Some(("spin", "[worker eval]", 3)),
            ),
            ("Builtin:ArrayMap", None),
        ] {
            let place = Node.read_jit_name(name);
            assert_eq!(
                place
                    .as_ref()
                    .map(|place| (&*place.function, &*place.file, place.line)),
                expected
            );
        }
    }
}
