//! Keywords as the table of a config file.

use bilevel_app::Request;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyFloat, PyList};
use toml::{Table, Value};

use crate::messages::failure;

/// The keyword `config` names a file of more settings, and `resume` a folder to go on with.
pub(crate) fn request(settings: &Bound<'_, PyDict>) -> PyResult<Request> {
    let mut given = table(settings)?;
    let [file, resume] = ["config", "resume"].map(|key| {
        let path = given.remove(key).map(Value::try_into).transpose();
        path.map_err(|_| failure(format!("the settings: {key} must be a path"), true))
    });
    Ok(Request { given, file: file?, resume: resume?, ..Request::default() })
}

fn table(settings: &Bound<'_, PyDict>) -> PyResult<Table> {
    let entry = |(key, object): (Bound<'_, PyAny>, Bound<'_, PyAny>)| {
        let key: String = key.extract()?;
        let converted = value(&key, &object)?;
        Ok((key, converted))
    };
    settings.iter().map(entry).collect()
}

fn value(key: &str, object: &Bound<'_, PyAny>) -> PyResult<Value> {
    if let Ok(inner) = object.cast::<PyDict>() {
        table(inner).map(Value::Table)
    } else if let Ok(list) = object.cast::<PyList>() {
        list.iter().map(|item| value(key, &item)).collect::<PyResult<_>>().map(Value::Array)
    } else if object.is_instance_of::<PyBool>() {
        object.extract().map(Value::Boolean)
    } else if object.is_instance_of::<PyFloat>() {
        object.extract().map(Value::Float)
    } else {
        let plain =
            object.extract().map(Value::Integer).or_else(|_| object.extract().map(Value::String));
        plain.map_err(|_| failure(format!("{key} cannot be {object:?}"), true))
    }
}
