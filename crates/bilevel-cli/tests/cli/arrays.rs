//! NumPy's and SciPy's files.

use std::io::{Cursor, Write};

use itertools::Itertools;

use crate::support::{Sandbox, gzip, tensor};

const RUN: &str = "run --train t --agents 1 --rounds 30 --scale none --precision f64";
const ROWS: [[i16; 3]; 6] = [[1, 0, 1], [0, 2, 0], [3, 1, 1], [0, 0, 0], [2, 0, 1], [0, 3, 0]];

fn npy(descr: &str, fortran: bool, shape: &str, values: impl IntoIterator<Item = u8>) -> Vec<u8> {
    let order = if fortran { "True" } else { "False" };
    let header = format!("{{'descr': {descr}, 'fortran_order': {order}, 'shape': ({shape}), }}\n");
    let start = [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes()];
    start.concat().into_iter().chain(values).collect()
}

fn integers(shape: &str, values: &[i16]) -> Vec<u8> {
    npy("'<i2'", false, shape, values.iter().flat_map(|value| value.to_le_bytes()))
}

fn vector(values: &[i16]) -> Vec<u8> {
    integers(&format!("{},", values.len()), values)
}

fn npz(arrays: &[(&str, Vec<u8>)]) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in arrays {
        zip.start_file(format!("{name}.npy"), zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(bytes).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

fn sparse(format: &str, data: Vec<u8>, indices: &[(&str, &[i16])]) -> Vec<u8> {
    let common = [
        ("format", npy("'|S3'", false, "", format.bytes())),
        ("shape", vector(&[6, 3])),
        ("data", data),
    ];
    npz(&common
        .into_iter()
        .chain(indices.iter().map(|&(name, entries)| (name, vector(entries))))
        .collect_vec())
}

#[test]
fn every_layout_of_a_matrix_gives_the_model_of_its_text() {
    let sandbox = Sandbox::new();
    let text = ROWS.map(|row| row.iter().join(" ")).join("\n");
    let expected = tensor(&sandbox.write("t", text).model_of(RUN), "y");
    let by_rows = ROWS.as_flattened();
    let by_columns = (0..3).flat_map(|column| ROWS.map(|row| row[column]));
    let halves = by_rows
        .iter()
        .flat_map(|&value| [0_u16, 0x3c00, 0x4000, 0x4200][value as usize].to_le_bytes());
    let features = ROWS.iter().flat_map(|row| [row[0], row[1]]).collect_vec();
    let bytes = || by_rows.iter().map(|&value| value as u8);
    let diagonals = (-5..3_i16).flat_map(|offset| {
        (0..3).map(move |column: i16| {
            ROWS.get((column - offset) as usize).map_or(9, |row| row[column as usize])
        })
    });
    let files = [
        npy("'<f8'", false, "6, 3", by_rows.iter().flat_map(|&x| f64::from(x).to_le_bytes())),
        npy("'>f4'", true, "6, 3", by_columns.flat_map(|value| f32::from(value).to_be_bytes())),
        npy("'<f2'", false, "6, 3", halves),
        npy("'|u1'", false, "6L, 3L", bytes()),
        npy("[('a', '|u1'), ('b', '|i1'), ('c', '|b1')]", false, "6,", bytes()),
        gzip(&integers("6, 3", by_rows)),
        npz(&[("arr_0", integers("6, 3", by_rows))]),
        npz(&[("y", npy("'|S1'", false, "6,", *b"bababa")), ("X", integers("6, 2", &features))]),
        sparse(
            "csr",
            vector(&[1, 1, 2, 1, 3, 1, 2, 1, 3]),
            &[("indptr", &[0, 2, 3, 6, 6, 8, 9]), ("indices", &[0, 2, 1, 1, 0, 2, 0, 2, 1])],
        ),
        sparse(
            "csc",
            vector(&[1, 3, 2, 2, 1, 3, 1, 1, 1]),
            &[("indptr", &[0, 3, 6, 9]), ("indices", &[0, 2, 4, 1, 2, 5, 0, 2, 4])],
        ),
        sparse(
            "coo",
            vector(&[1, 3, 2, 2, 1, 1, 1, 1, 1, 2]),
            &[("row", &[0, 2, 4, 1, 2, 5, 0, 2, 4, 5]), ("col", &[0, 0, 0, 1, 1, 1, 2, 2, 2, 1])],
        ),
        sparse(
            "bsr",
            integers("3, 2, 3", by_rows),
            &[("indptr", &[0, 1, 2, 3]), ("indices", &[0, 0, 0])],
        ),
        sparse(
            "dia",
            integers("8, 3", &diagonals.collect_vec()),
            &[("offsets", &[-5, -4, -3, -2, -1, 0, 1, 2])],
        ),
    ];
    for (index, file) in files.iter().enumerate() {
        assert_eq!(tensor(&sandbox.write("t", file).model_of(RUN), "y"), expected, "file {index}");
        assert_eq!(sandbox.succeeds("predict model t").lines().count(), 7);
    }
    sandbox.write("t", &files[7]).refuses(&format!("{RUN} --label 1"), &["its array y"]);
}

#[test]
fn an_array_that_is_no_table_is_refused_by_name() {
    let sandbox = Sandbox::new();
    let refusals: [(Vec<u8>, &[&str]); 11] = [
        (npy("'<c16'", false, "1, 2", [0; 32]), &["complex128"]),
        (npy("'|O'", false, "1, 2", []), &["pickled objects"]),
        (npy("'<M8[s]'", false, "1, 2", [0; 16]), &["datetime64"]),
        (integers("1, 2, 3", &[0; 6]), &["(1, 2, 3)", "2 dimensions"]),
        (integers("6, 3", &[0; 17]), &["truncated", "(6, 3)"]),
        (integers("999999999, 999", &[]), &["limit"]),
        (integers("99999999999, 99999999999, 9", &[]), &["limit"]),
        (npy("'|b1'", false, "1, 2", [1, 7]), &["row 0", "\"2\""]),
        (npy("'<f8'", false, "1, 1", f64::INFINITY.to_le_bytes()), &["inf", "not finite"]),
        (
            npz(&[("a", vector(&[1, 2])), ("b", integers("3, 2", &[0; 6]))]),
            &["a: int16 of shape (2,)"],
        ),
        (sparse("coo", vector(&[1]), &[("row", &[6]), ("col", &[0])]), &["row 6"]),
    ];
    for (file, parts) in refusals {
        sandbox.write("t", file).refuses(RUN, parts);
    }
}
