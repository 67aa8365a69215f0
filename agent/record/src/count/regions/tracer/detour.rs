//! The instruction under a breakpoint, rewritten to run elsewhere and jump back.
//!
//! Putting the original instruction back for one step instead would let other threads pass the
//! breakpoint unseen.

use iced_x86::{Decoder, DecoderOptions, FlowControl};

pub const MAX_BYTES: u64 = 64;
const JUMP_BYTES: u8 = 14;
const PUSH_RAX: u8 = 0x50;
const PUSH_TOP_OF_STACK: [u8; 3] = [0xff, 0x34, 0x24];
const RET: u8 = 0xc3;

/// Rewrites the instruction at `from`, with which `code` begins, to run at `to`. Returns `None` if it is
/// invalid, or its operand is out of reach from there.
///
/// For example, `jz TARGET` becomes `jz +14; jmp NEXT; jmp TARGET`, where `NEXT` is the instruction
/// after the original and each `jmp` takes 14 bytes.
pub fn assemble(code: &[u8], from: u64, to: u64) -> Option<Vec<u8>> {
    let mut decoder = Decoder::with_ip(64, code, from, DecoderOptions::NONE);
    let instruction = decoder.decode();
    if instruction.is_invalid() {
        return None;
    }
    let fields = decoder.get_constant_offsets(&instruction);
    let next = instruction.next_ip();
    let mut bytes = code.get(..instruction.len())?.to_vec();

    if instruction.is_ip_rel_memory_operand() {
        let distance = instruction
            .ip_rel_memory_address()
            .wrapping_sub(to + bytes.len() as u64) as i64;
        bytes[fields.displacement_offset()..][..4]
            .copy_from_slice(&i32::try_from(distance).ok()?.to_le_bytes());
    }
    // A call must leave its own return address, or exceptions and backtraces would lose their way.
    let set_return_address = |slot: u8| {
        let [low, high] = [next as u32, (next >> 32) as u32].map(u32::to_le_bytes);
        // Two of `mov dword [rsp+slot], VALUE`, one for each half of the address.
        [
            [0xc7, 0x44, 0x24, slot],
            low,
            [0xc7, 0x44, 0x24, slot + 4],
            high,
        ]
        .concat()
    };
    let target = instruction.near_branch_target();
    Some(match instruction.flow_control() {
        FlowControl::Call if instruction.is_call_near() => {
            // The push only makes room for the return address.
            [vec![PUSH_RAX], set_return_address(0), jump(target)].concat()
        }
        FlowControl::IndirectCall => {
            // `call OPERAND` (ff /2) becomes `push OPERAND` (ff /6). The target is then pushed again,
            // its first copy is overwritten with the return address, and `ret` jumps to the second.
            let opcode = bytes.iter().position(|&byte| byte == 0xff)?;
            *bytes.get_mut(opcode + 1)? |= 0b100 << 3;
            [
                bytes,
                PUSH_TOP_OF_STACK.to_vec(),
                set_return_address(8),
                vec![RET],
            ]
            .concat()
        }
        FlowControl::UnconditionalBranch => jump(target),
        FlowControl::ConditionalBranch => {
            let distance = &mut bytes[fields.immediate_offset()..];
            distance.fill(0);
            distance[0] = JUMP_BYTES;
            [bytes, jump(next), jump(target)].concat()
        }
        _ => [bytes, jump(next)].concat(),
    })
}

/// `jmp [rip]`, and the address that it reads.
fn jump(target: u64) -> Vec<u8> {
    [[0xff, 0x25, 0, 0, 0, 0].as_slice(), &target.to_le_bytes()].concat()
}

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use super::*;

    /// Runs `code` as a function, with the instruction at offset `moved` run from its detour.
    fn run(code: &[u8], moved: usize) -> u64 {
        const DETOUR: usize = 2048;
        let mut page = memmap2::MmapMut::map_anon(4096).unwrap();
        let base = page.as_ptr() as u64;
        let detour = assemble(&code[moved..], base + moved as u64, base + DETOUR as u64).unwrap();
        assert!(detour.len() as u64 <= MAX_BYTES);
        page[..code.len()].copy_from_slice(code);
        page[DETOUR..][..detour.len()].copy_from_slice(&detour);
        // A short jump, to a long one at offset 100, stands in for the breakpoint.
        page[moved..][..2].copy_from_slice(&[0xeb, 98 - moved as u8]);
        page[100..][..14].copy_from_slice(&jump(base + DETOUR as u64));
        let page = page.make_exec().unwrap();
        // SAFETY: the page holds a function of this type.
        let function: extern "C" fn(u64) -> u64 = unsafe { std::mem::transmute(page.as_ptr()) };
        function(base)
    }

    #[test]
    fn a_moved_instruction_does_what_it_did_in_place() {
        // mov eax, [rip+1]; ret; 42
        assert_eq!(run(&[0x8b, 0x05, 1, 0, 0, 0, 0xc3, 42, 0, 0, 0], 0), 42);
        // xor eax, eax; jz or jnz over the next two; mov al, 1; ret; mov al, 2; ret
        let branch = |condition| [0x31, 0xc0, condition, 3, 0xb0, 1, 0xc3, 0xb0, 2, 0xc3];
        assert_eq!(
            [
                run(&branch(0x74), 2),
                run(&branch(0x75), 2),
                run(&branch(0xeb), 2)
            ],
            [2, 1, 2]
        );
    }

    #[test]
    fn a_moved_call_leaves_the_return_address_of_its_old_place() {
        // mov rax, [rsp]; sub rax, rdi; ret
        let offset_of_return = [0x48, 0x8b, 0x04, 0x24, 0x48, 0x29, 0xf8, 0xc3].as_slice();
        // call +1; ret
        assert_eq!(
            run(&[&[0xe8, 1, 0, 0, 0, 0xc3], offset_of_return].concat(), 0),
            5
        );
        // lea rax, [rdi+10]; push rax; call [rsp]; pop rcx; ret
        assert_eq!(
            run(
                &[
                    &[0x48, 0x8d, 0x47, 10, 0x50, 0xff, 0x14, 0x24, 0x59, 0xc3],
                    offset_of_return
                ]
                .concat(),
                5
            ),
            8
        );
    }
}
