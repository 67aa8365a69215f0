//! Finds where the running kernel keeps the members of its structures, from its BTF.

use anyhow::{Context, Result};

const INT: u32 = 1;
const POINTER: u32 = 2;
const ARRAY: u32 = 3;
const STRUCT: u32 = 4;
const UNION: u32 = 5;
const ENUM: u32 = 6;
const PROTOTYPE: u32 = 13;
const VARIABLE: u32 = 14;
const SECTION: u32 = 15;
const DECLARATION_TAG: u32 = 17;
const ENUM64: u32 = 19;

pub struct Btf {
    bytes: Vec<u8>,
    strings: usize,
    /// Where each type starts, by its id less one.
    types: Vec<usize>,
}

#[derive(Debug, Clone, Copy)]
pub struct Member {
    pub offset: u32,
    type_id: u32,
}

impl Btf {
    pub fn of_this_kernel() -> Result<Self> {
        let bytes = std::fs::read("/sys/kernel/btf/vmlinux").context("the kernel has no BTF")?;
        Self::parse(bytes).context("the kernel's BTF is of an unknown kind")
    }

    fn parse(bytes: Vec<u8>) -> Option<Self> {
        let mut btf = Self {
            bytes,
            strings: 0,
            types: Vec::new(),
        };
        let header_bytes = btf.word(4)? as usize;
        let mut at = header_bytes + btf.word(8)? as usize;
        let end = at + btf.word(12)? as usize;
        btf.strings = header_bytes + btf.word(16)? as usize;
        while at < end {
            btf.types.push(at);
            let (kind, count) = btf.kind_at(at)?;
            at += 12
                + match kind {
                    INT | VARIABLE | DECLARATION_TAG => 4,
                    ARRAY => 12,
                    STRUCT | UNION | SECTION | ENUM64 => 12 * count,
                    ENUM | PROTOTYPE => 8 * count,
                    ..ENUM64 => 0,
                    _ => return None,
                };
        }
        Some(btf)
    }

    #[inline]
    fn word(&self, at: usize) -> Option<u32> {
        Some(u32::from_ne_bytes(*self.bytes.get(at..)?.first_chunk()?))
    }

    #[inline]
    fn kind_at(&self, at: usize) -> Option<(u32, usize)> {
        self.word(at + 4)
            .map(|info| (info >> 24 & 0x1f, info as usize & 0xffff))
    }

    fn is_named(&self, at: usize, name: &str) -> bool {
        let text = self
            .word(at)
            .and_then(|offset| self.bytes.get(self.strings + offset as usize..));
        text.and_then(|text| text.strip_prefix(name.as_bytes()))
            .is_some_and(|rest| rest.first() == Some(&0))
    }

    /// The type behind typedefs and qualifiers.
    fn resolve(&self, type_id: u32) -> Option<(usize, u32, usize)> {
        let at = *self.types.get((type_id as usize).checked_sub(1)?)?;
        match self.kind_at(at)? {
            (8..=11 | 18, _) => self.resolve(self.word(at + 8)?),
            (kind, count) => Some((at, kind, count)),
        }
    }

    pub fn structure(&self, name: &str) -> Option<Member> {
        let is_it = |&at: &usize| {
            self.kind_at(at).is_some_and(|(kind, _)| kind == STRUCT) && self.is_named(at, name)
        };
        self.types.iter().position(is_it).map(|index| Member {
            offset: 0,
            type_id: index as u32 + 1,
        })
    }

    /// `path` is names, or indexes into arrays of structures, with dots between them.
    pub fn member(&self, outer: Member, path: &str) -> Option<Member> {
        path.split('.')
            .try_fold(outer, |outer, name| self.direct_member(outer, name))
    }

    fn direct_member(&self, outer: Member, name: &str) -> Option<Member> {
        if let (at, ARRAY, _) = self.resolve(outer.type_id)? {
            let type_id = self.word(at + 12)?;
            let element_bytes = self.word(self.resolve(type_id)?.0 + 8)?;
            return Some(Member {
                offset: outer.offset + name.parse::<u32>().ok()? * element_bytes,
                type_id,
            });
        }
        let (at, STRUCT | UNION, count) = self.resolve(outer.type_id)? else {
            return None;
        };
        (0..count).map(|index| at + 12 + 12 * index).find_map(|at| {
            let member = Member {
                offset: outer.offset + (self.word(at + 8)? & 0xff_ffff) / 8,
                type_id: self.word(at + 4)?,
            };
            if self.word(at)? == 0 {
                self.direct_member(member, name)
            } else {
                self.is_named(at, name).then_some(member)
            }
        })
    }

    /// The size of an integer or a pointer.
    pub fn scalar_bytes(&self, member: Member) -> Option<u32> {
        match self.resolve(member.type_id)? {
            (at, INT, _) => self.word(at + 8),
            (_, POINTER, _) => Some(size_of::<usize>() as u32),
            _ => None,
        }
    }
}
