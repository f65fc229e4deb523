//! A walk through Thrift's compact encoding, to see the sizes that the library would take on trust.

use std::io::{self, Read};

/// Parquet's own structs are nested far less.
const MAX_DEPTH: usize = 32;

#[derive(Clone, Copy)]
pub(super) enum Item {
    /// Its fields follow.
    Struct,
    Integer(i64),
    /// So many.
    Bytes(usize),
}

/// It is shown each item, with the numbers of the fields that lead there.
type Visitor<'a> = &'a mut dyn FnMut(&[i16], Item);

/// Reads one struct.
pub(super) fn visit(input: &mut dyn Read, visitor: Visitor<'_>) -> io::Result<()> {
    Walk { input, visitor, fields: Vec::new() }.value(STRUCT, 0)
}

const TRUE: u8 = 1;
const FALSE: u8 = 2;
const BYTE: u8 = 3;
const I16: u8 = 4;
const I64: u8 = 6;
const DOUBLE: u8 = 7;
const BINARY: u8 = 8;
const LIST: u8 = 9;
const SET: u8 = 10;
const STRUCT: u8 = 12;

struct Walk<'a> {
    input: &'a mut dyn Read,
    visitor: Visitor<'a>,
    fields: Vec<i16>,
}

impl Walk<'_> {
    fn value(&mut self, kind: u8, depth: usize) -> io::Result<()> {
        match kind {
            _ if depth > MAX_DEPTH => return Err(invalid("its metadata is nested too deeply")),
            TRUE | FALSE | BYTE => skip(self.input, 1)?,
            I16..=I64 => (self.visitor)(&self.fields, Item::Integer(signed(self.input)?)),
            DOUBLE => skip(self.input, 8)?,
            BINARY => {
                let length = unsigned(self.input)?;
                skip(self.input, length)?;
                (self.visitor)(&self.fields, Item::Bytes(length as usize));
            }
            LIST | SET => {
                let head = byte(self.input)?;
                let count =
                    if head >> 4 == 15 { unsigned(self.input)? } else { (head >> 4).into() };
                (0..count).try_for_each(|_| self.value(head & 15, depth + 1))?;
            }
            STRUCT => self.members(depth)?,
            _ => return Err(invalid(format!("its metadata has the unknown type {kind}"))),
        }
        Ok(())
    }

    fn members(&mut self, depth: usize) -> io::Result<()> {
        (self.visitor)(&self.fields, Item::Struct);
        let mut field = 0_i16;
        loop {
            let head = byte(self.input)?;
            field = match head >> 4 {
                _ if head & 15 == 0 => return Ok(()),
                0 => signed(self.input)? as i16,
                step => field.wrapping_add(step.into()),
            };
            // Outside a list, a truth value is all in its type.
            if !matches!(head & 15, TRUE | FALSE) {
                self.fields.push(field);
                self.value(head & 15, depth + 1)?;
                self.fields.pop();
            }
        }
    }
}

pub(super) fn invalid(reason: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, reason.into())
}

fn ends_early() -> io::Error {
    invalid("a part of it ends early")
}

fn byte(input: &mut dyn Read) -> io::Result<u8> {
    let mut byte = [0];
    if input.read(&mut byte)? == 1 { Ok(byte[0]) } else { Err(ends_early()) }
}

fn skip(input: &mut dyn Read, count: u64) -> io::Result<()> {
    if io::copy(&mut input.take(count), &mut io::sink())? == count {
        Ok(())
    } else {
        Err(ends_early())
    }
}

/// Seven bits to a byte, from the lowest.
pub(super) fn unsigned(input: &mut dyn Read) -> io::Result<u64> {
    let mut number = 0;
    for shift in (0..u64::BITS).step_by(7) {
        let byte = byte(input)?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(number);
        }
    }
    Err(invalid("it has an integer of over 64 bits"))
}

fn signed(input: &mut dyn Read) -> io::Result<i64> {
    unsigned(input).map(|zigzag| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
}
