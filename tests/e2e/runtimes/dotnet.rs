//! .NET: code from its JIT compiler, and code that was compiled ahead.

use std::env;

use super::managed::{
    assert_at_line, assert_hangs_in, assert_hot, assert_jobs_keep_their_names, attach, warm,
    without_runtime,
};
use crate::support::{Outcome, Sandbox, Skip, Test, need, tests, workload_source};

pub fn tests() -> Vec<Test> {
    tests![
        a_running_program_has_its_shares_types_and_lines,
        precompiled_and_generic_methods_are_named,
        a_hung_program_has_its_frames,
        another_builds_pdb_gives_no_lines,
        a_freed_method_never_takes_the_name_of_its_successor,
    ]
}

/// Also gives the command that runs the workload, and the one that builds it.
fn with_dotnet() -> Result<(Sandbox, String, String), Skip> {
    need::root()?;
    let program = env::var("PROFILER_TEST_DOTNET")
        .or_else(|_| need::installed("dotnet-10/lib/dotnet/dotnet"))?;
    let (sandbox, home) = (Sandbox::new(), program.strip_suffix("/dotnet").unwrap());
    let dotnet =
        format!("env DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1 DOTNET_EnableDiagnostics=0 {program}");
    sandbox.install(workload_source("Hot.cs"), "Hot.cs");
    let compile = format!(
        "{dotnet} {home}/sdk/*/Roslyn/bincore/csc.dll -nologo -optimize -debug:portable -out:Hot.dll Hot.cs \
         $(ls {home}/packs/Microsoft.NETCore.App.Ref/*/ref/*/System.*.dll | sed s/^/-r:/)"
    );
    let version = sandbox
        .shell(&format!(
            "{compile}; ls {home}/shared/Microsoft.NETCore.App"
        ))
        .stdout;
    let framework =
        serde_json::json!({ "name": "Microsoft.NETCore.App", "version": version.trim() });
    let settings = serde_json::json!({ "runtimeOptions": { "framework": framework } });
    sandbox.write("Hot.runtimeconfig.json", settings.to_string());
    Ok((sandbox, format!("{dotnet} Hot.dll 600000"), compile))
}

fn a_running_program_has_its_shares_types_and_lines() -> Outcome {
    let (sandbox, hot, _) = with_dotnet()?;
    assert_hot(
        &sandbox,
        &hot,
        "Hot.cs",
        [
            "Work.Hot.Split",
            "Work.Hot.Heavy",
            "Work.Hot.Light",
            "Work.Hot.Leaf",
        ],
    );
    assert_at_line(&sandbox, "Work.Hot.Leaf", "Hot.cs", "the hot line");
    Ok(())
}

fn precompiled_and_generic_methods_are_named() -> Outcome {
    let (sandbox, hot, _) = with_dotnet()?;
    // The first keeps to what was compiled ahead, and the second has nothing of that.
    for setting in [
        "DOTNET_TC_BackgroundWorkerTimeoutMs=0 DOTNET_TC_CallCounting=0",
        "DOTNET_ReadyToRun=0",
    ] {
        attach(
            &sandbox,
            &warm(&sandbox, &format!("env {setting} {hot} sort")),
            "--duration 0.7",
        );
        let stacks = without_runtime(&sandbox).through("Work.Hot.Main");
        stacks.assert_through("Work.Hot.Main;Work.Hot+Shelf`1.Sort", 90.0);
        stacks.assert_through(
            "System.Collections.Generic.ArraySortHelper`1.IntroSort",
            80.0,
        );
        let unnamed = stacks.only(|it| {
            it.iter()
                .any(|it| it.contains(".dll+0x") || it.starts_with("[jit]"))
        });
        assert!(stacks.percent(&unnamed) < 1.0, "{unnamed}");
    }
    Ok(())
}

fn a_hung_program_has_its_frames() -> Outcome {
    let (sandbox, hot, _) = with_dotnet()?;
    assert_hangs_in(
        &sandbox,
        &format!("{hot} wait"),
        "Work.Hot.Main;System.Threading.Thread.Sleep",
    );
    Ok(())
}

fn another_builds_pdb_gives_no_lines() -> Outcome {
    let (sandbox, hot, compile) = with_dotnet()?;
    sandbox.shell(&format!(
        "mv Hot.pdb old; sed -i '1i\\\\' Hot.cs; {compile}; mv old Hot.pdb"
    ));
    attach(&sandbox, &warm(&sandbox, &hot), "--duration 0.3").assert_through("Work.Hot.Leaf", 50.0);
    let lines = sandbox
        .shell(&format!(
            "{} report --sort srcfile",
            crate::support::PROFILER
        ))
        .stdout;
    assert!(!lines.contains("Hot.cs"), "{lines}");
    Ok(())
}

fn a_freed_method_never_takes_the_name_of_its_successor() -> Outcome {
    let (sandbox, hot, _) = with_dotnet()?;
    assert_jobs_keep_their_names(&sandbox, &format!("{hot} jobs"), "Work.Hot.");
    Ok(())
}
