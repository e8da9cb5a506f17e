//! The code that can run in the frame that a call begins: its target, and whatever that jumps to.

use std::{collections::HashSet, ops::Range};

use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic, OpKind, Register};

use super::binary::Binary;

#[derive(Default)]
pub struct Reach {
    pub code: Vec<Range<u64>>,
    /// The symbols that it jumps to through the loader's tables.
    pub imports: Vec<String>,
    /// It jumps through a pointer, which may lead anywhere.
    pub is_open: bool,
}

pub fn instructions(binary: &Binary, address: u64) -> impl Iterator<Item = Instruction> {
    Decoder::with_ip(64, binary.at(address), address, DecoderOptions::NONE).into_iter()
}

pub fn direct_target(instruction: &Instruction) -> Option<u64> {
    (instruction.op0_kind() == OpKind::NearBranch64).then(|| instruction.near_branch_target())
}

fn goes_on(instruction: &Instruction) -> bool {
    use Mnemonic::*;
    !matches!(
        instruction.mnemonic(),
        Jmp | Ret | Ud2 | Hlt | Int3 | INVALID
    )
}

impl Reach {
    pub fn from(binary: &Binary, start: u64) -> Self {
        let mut reach = Self::default();
        let (mut waiting, mut seen) = (vec![start], HashSet::new());
        while let Some(address) = waiting.pop().filter(|_| !reach.is_open) {
            // All of a file's stubs count as one function, but each leads to its own symbol.
            let first = instructions(binary, address).find(|i| i.mnemonic() != Mnemonic::Endbr64);
            let is_stub = first
                .is_some_and(|i| i.mnemonic() == Mnemonic::Jmp && i.is_ip_rel_memory_operand());
            match binary.function_at(address).filter(|_| !is_stub) {
                Some(function) if seen.insert(function.start) => {
                    reach.add_function(binary, function, &mut waiting)
                }
                Some(_) => {}
                None => reach.add_run(binary, address, &mut seen, &mut waiting),
            }
        }
        reach
    }

    /// All of it counts, which covers its switches and its handlers of exceptions.
    fn add_function(&mut self, binary: &Binary, function: Range<u64>, waiting: &mut Vec<u64>) {
        let mut last = Instruction::default();
        let mut summed = Register::None;
        for instruction in
            instructions(binary, function.start).take_while(|i| i.ip() < function.end)
        {
            // A switch jumps to a table's address plus an entry, or through a table of its own labels.
            let is_switch = || match instruction.op0_kind() {
                OpKind::Register => instruction.op0_register() == summed,
                _ => (binary.at(instruction.memory_displacement64()).first_chunk()).is_some_and(
                    |entry| {
                        instruction.memory_index_scale() == 8
                            && function.contains(&u64::from_le_bytes(*entry))
                    },
                ),
            };
            if instruction.mnemonic() != Mnemonic::Jmp || !is_switch() {
                self.follow(binary, &instruction, waiting);
            }
            let is_sum = instruction.mnemonic() == Mnemonic::Add
                && instruction.op1_kind() == OpKind::Register;
            summed = if is_sum {
                instruction.op0_register()
            } else {
                Register::None
            };
            last = instruction;
        }
        // Assembly may run on into the next function. A last call is one that does not return.
        if goes_on(&last) && last.mnemonic() != Mnemonic::Call {
            waiting.push(function.end);
        }
        self.code.push(function);
    }

    /// Where no function's bounds are known, instructions are followed one by one.
    fn add_run(
        &mut self,
        binary: &Binary,
        start: u64,
        seen: &mut HashSet<u64>,
        waiting: &mut Vec<u64>,
    ) {
        let mut end = start;
        for instruction in instructions(binary, start).take_while(|i| seen.insert(i.ip())) {
            end = instruction.next_ip();
            self.follow(binary, &instruction, waiting);
            if !goes_on(&instruction) {
                break;
            }
            if binary
                .function_at(end)
                .is_some_and(|next| next.start == end)
            {
                waiting.push(end);
                break;
            }
        }
        self.code.push(start..end);
    }

    fn follow(&mut self, binary: &Binary, instruction: &Instruction, waiting: &mut Vec<u64>) {
        match (instruction.mnemonic(), direct_target(instruction)) {
            (Mnemonic::Call, _) => {}
            (_, Some(target)) => waiting.push(target),
            (Mnemonic::Jmp, None) => {
                let import = binary.imports.get(&instruction.ip_rel_memory_address());
                match import.filter(|_| instruction.is_ip_rel_memory_operand()) {
                    Some(symbol) => self.imports.push(symbol.clone()),
                    None => self.is_open = true,
                }
            }
            _ => {}
        }
    }
}
