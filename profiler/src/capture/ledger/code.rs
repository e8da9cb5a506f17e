//! Opening the code that the kernel side announces.

use std::path::PathBuf;

use profiler_common::records::{CodeHead, code_kind};

use super::Ledger;
use crate::{
    capture::definitions::KnownCode,
    process::{Code, Sighting},
    runtime::python::Build,
    shield::shielded,
    unwind::{CallFrames, Source},
};

impl Ledger {
    pub(super) fn define_code(&mut self, head: CodeHead, path: &[u8]) {
        let code = self.files.code(&Sighting { head, path });
        let source = match &*code {
            Code::File(file) => {
                log::trace!("code {}: {}", head.id, file.path.display());
                let is_moved = head.key.kind == code_kind::MOVED_TEXT;
                let shift = shielded(|| {
                    Ok(if is_moved {
                        CallFrames::parse(file.bytes()).text_offset()
                    } else {
                        0
                    })
                });
                shift.ok().map(|shift| Source {
                    file: file.clone(),
                    shift,
                })
            }
            Code::Unreadable { path, reason } => {
                log::debug!("cannot open {}: {reason}", path.display());
                if head.tid != 0 && !PathBuf::from(format!("/proc/{}/exe", head.tid)).exists() {
                    self.retries.push(head.key);
                }
                None
            }
            _ => None,
        };
        let python = source.as_ref().and_then(|source| Build::of(&source.file));
        self.new_interpreters
            .extend(python.as_ref().map(|_| head.id));
        self.definitions.codes.insert(
            head.id,
            KnownCode {
                code,
                source,
                python,
                is_sampled: false.into(),
            },
        );
    }
}
