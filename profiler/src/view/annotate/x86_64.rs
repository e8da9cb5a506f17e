//! Disassembly of x86-64, in the AT&T syntax that perf and objdump print.

use iced_x86::{Decoder, DecoderOptions, Formatter, GasFormatter, OpKind};

pub struct Instruction {
    /// From the start of the code.
    pub start: u64,
    pub text: String,
    /// The address that it calls or jumps to, if that is fixed.
    pub target: Option<u64>,
}

pub fn disassemble(code: &[u8], address: u64) -> Vec<Instruction> {
    let mut formatter = GasFormatter::new();
    let options = formatter.options_mut();
    options.set_first_operand_char_index(8);
    options.set_uppercase_hex(false);
    options.set_branch_leading_zeros(false);
    options.set_rip_relative_addresses(true);
    let decoded = Decoder::with_ip(64, code, address, DecoderOptions::NONE).into_iter();
    let described = decoded.map(|instruction| {
        let mut text = String::new();
        formatter.format(&instruction, &mut text);
        let direct = instruction.op0_kind() == OpKind::NearBranch64;
        Instruction {
            start: instruction.ip().wrapping_sub(address),
            text,
            target: direct.then(|| instruction.near_branch_target()),
        }
    });
    described.collect()
}
