//! What writing does to the file system.

use std::fs::{self, File, Permissions};
use std::io::{ErrorKind::NotFound, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{PermissionsExt, symlink};

use sparsedag::io::{self, ErrorKind};
use sparsedag::{Coo, Host, Triplets};
use tempfile::tempdir;

const TEXT: &str = "%%MatrixMarket matrix coordinate real general\n2 3 2\n1 3 0.1\n2 1 -1e-30\n";

fn matrix() -> Host<Coo<f32>> {
    Coo::from_entries((2, 3), [(0, 2, 0.1), (1, 0, -1e-30)]).unwrap().as_host().unwrap()
}

#[test]
fn the_name_chooses_gzip() {
    let folder = tempdir().unwrap();
    for (name, start) in [("c.mtx", TEXT.as_bytes()), ("c.mtx.gz", &[0x1f, 0x8b])] {
        let path = folder.path().join(name);
        io::write(&path, &matrix()).unwrap();
        assert!(fs::read(&path).unwrap().starts_with(start));
        assert!(io::read::<f32>(&path).unwrap().as_host().unwrap().entries().eq(matrix().entries()));
    }
}

#[test]
fn links_and_permissions_survive() {
    let folder = tempdir().unwrap();
    let [link, target, ordinary] = ["link", "target", "ordinary"].map(|name| folder.path().join(name));
    let mode = |path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    symlink("target", &link).unwrap();
    fs::write(&ordinary, "").unwrap();
    io::write(&link, &matrix()).unwrap();
    assert_eq!(mode(&target), mode(&ordinary));

    fs::write(&target, "old").unwrap();
    fs::set_permissions(&target, Permissions::from_mode(0o640)).unwrap();
    io::write(&link, &matrix()).unwrap();
    assert!(link.is_symlink());
    assert_eq!((fs::read_to_string(&target).unwrap().as_str(), mode(&target)), (TEXT, 0o640));
}

#[test]
fn descriptors_are_written_in_place() {
    let (reader, writer) = std::io::pipe().unwrap();
    io::write(format!("/dev/fd/{}", writer.as_raw_fd()), &matrix()).unwrap();
    drop(writer);
    assert_eq!(std::io::read_to_string(reader).unwrap(), TEXT);

    let folder = tempdir().unwrap();
    let path = folder.path().join("log");
    let mut log = File::create(&path).unwrap();
    log.write_all(b"earlier\n").unwrap();
    io::write(format!("/dev/fd/{}", log.as_raw_fd()), &matrix()).unwrap();
    assert_eq!(fs::read_to_string(path).unwrap(), format!("earlier\n{TEXT}"));
}

#[test]
fn a_bad_matrix_leaves_the_old_file() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("c.mtx");
    fs::write(&path, "old").unwrap();
    let outside = Triplets::from_entries((3, 3), [(0, 0, 1), (3, 1, 2)]).unwrap().as_host().unwrap();
    let error = io::write(&path, &outside).unwrap_err();
    assert_eq!(
        error.to_string(),
        format!("{}: entry 1 is outside the 3 by 3 matrix: the row is 3, but must be below 3", path.display())
    );
    assert_eq!(fs::read_to_string(path).unwrap(), "old");
}

#[test]
fn errors_name_the_file() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("missing/c.mtx");
    for error in [io::read::<f32>(&path).unwrap_err(), io::write(&path, &matrix()).unwrap_err()] {
        assert_eq!((error.kind(), error.path()), (ErrorKind::Io(NotFound), Some(path.as_path())));
    }
    let cycle = folder.path().join("cycle");
    symlink("cycle", &cycle).unwrap();
    for path in [&cycle, folder.path()] {
        assert!(matches!(io::write(path, &matrix()).unwrap_err().kind(), ErrorKind::Io(_)));
    }
}
