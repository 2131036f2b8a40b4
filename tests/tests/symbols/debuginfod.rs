//! `--debuginfod`, against servers of our own on loopback.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread;

use proftally_tests::{Output, Run, fixture, peer, scratch, tool};
use tempfile::TempDir;

use crate::assembly::write_capture;
use crate::starts::functions;

/// A capture of a stripped program with 7 hits in `second`, and an empty cache.
struct Scene {
    directory: TempDir,
    build_id: String,
}

impl Scene {
    fn new() -> Self {
        let (directory, program) = (scratch(), fixture("code/namesakes"));
        let second = functions(&program).into_iter().find(|it| it.0 == "second").unwrap().1;
        let app = directory.path().join("app");
        fs::copy(fixture("code/namesakes-stripped"), &app).unwrap();
        write_capture(&directory.path().join("cpu.prof"), &app, &[(7, &[second])]);
        let notes = Run::new("readelf").arg("-n").arg(program).env("LC_ALL", "C").ok().stdout;
        let build_id = notes.split("Build ID: ").nth(1).unwrap().lines().next().unwrap().to_owned();
        Self { directory, build_id }
    }

    fn hitprof(&self, urls: &str) -> Run {
        let hitprof = tool("hitprof").dir(&self.directory).args("--format csv");
        let hitprof = hitprof.env("NO_PROXY", "*").env("no_proxy", "*");
        let hitprof = hitprof.env("HOME", self.directory.path()).env("XDG_CACHE_HOME", "");
        hitprof.env("DEBUGINFOD_CACHE_PATH", "").env("DEBUGINFOD_URLS", urls)
    }

    fn fetching(&self, urls: &str) -> Run {
        self.hitprof(urls).args("--debuginfod cpu.prof")
    }

    fn cached(&self) -> PathBuf {
        self.directory.path().join(".cache/debuginfod_client").join(&self.build_id)
    }

    fn path(&self, kind: &str) -> String {
        format!("/buildid/{}/{kind}", self.build_id)
    }
}

/// Answers each request with the bytes for its path, and then closes unless it `stalls`.
struct Server {
    url: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Server {
    fn start(answers: Vec<(String, Vec<u8>)>, stalls: bool) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let requests = Arc::new(Mutex::new(Vec::new()));
        let log = Arc::clone(&requests);
        thread::spawn(move || {
            let mut open = Vec::new();
            for mut stream in listener.incoming().map(Result::unwrap) {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
                let path = head[0].split(' ').nth(1).unwrap().to_owned();
                let known = answers.iter().find(|(known, _)| *known == path);
                let answer = known.map_or(answer("404 Not Found", b""), |it| it.1.clone());
                log.lock().unwrap().push(path);
                let _ = stream.write_all(&answer);
                open.extend(stalls.then_some(stream));
            }
        });
        Self { url, requests }
    }

    fn with(path: String, answer: Vec<u8>) -> Self {
        Self::start(vec![(path, answer)], false)
    }

    fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }
}

fn answer(status: &str, body: &[u8]) -> Vec<u8> {
    let length = body.len();
    let head =
        format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n");
    [head.as_bytes(), body].concat()
}

fn file(name: &str) -> Vec<u8> {
    answer("200 OK", &fs::read(fixture(name)).unwrap())
}

fn debug_file() -> Vec<u8> {
    file("code/namesakes.symbols")
}

fn function(output: &Output) -> String {
    output.rows()[0].text("function").to_owned()
}

#[test]
fn a_debug_file_is_fetched_once_and_only_on_request() {
    let scene = Scene::new();
    let server = Server::with(scene.path("debuginfo"), debug_file());
    let unasked = scene.hitprof(&server.url).arg("cpu.prof").ok();
    assert_eq!((function(&unasked).as_str(), server.requests()), ("[unknown]", vec![]));
    assert!(unasked.stderr.contains("--debuginfod"), "{unasked:?}");

    let fetched = scene.fetching(&server.url).args("--by line").ok();
    assert_eq!((function(&fetched).as_str(), fetched.stderr.as_str()), ("second", ""));
    assert!(fetched.rows()[0].text("file").ends_with("namesakes.c"));
    assert_eq!(function(&scene.fetching(&server.url).ok()), "second");
    assert_eq!(server.requests(), [scene.path("debuginfo")]);

    // elfutils' client takes it from the cache too.
    let Some(find) = peer("debuginfod-find") else { return };
    let find = find.env("DEBUGINFOD_CACHE_PATH", scene.cached().parent().unwrap());
    let found = find.env("DEBUGINFOD_URLS", &server.url).arg("debuginfo").arg(&scene.build_id).ok();
    assert_eq!(PathBuf::from(found.stdout.trim()), scene.cached().join("debuginfo"));
    assert_eq!(server.requests().len(), 1);
}

#[test]
fn servers_are_asked_in_turn_and_may_redirect() {
    let scene = Scene::new();
    let empty = Server::start(Vec::new(), false);
    let moved = answer("302 Found\r\nLocation: /elsewhere", b"");
    let answers = vec![(scene.path("debuginfo"), moved), ("/elsewhere".into(), debug_file())];
    let full = Server::start(answers, false);
    let output = scene.fetching(&format!("ima:ignore {}/ {}/buildid/", empty.url, full.url)).ok();
    assert_eq!((function(&output).as_str(), output.stderr.as_str()), ("second", ""));
    assert_eq!(empty.requests(), [scene.path("debuginfo")]);
}

#[test]
fn what_no_server_has_is_asked_for_once_and_the_flag_is_not_advised_again() {
    let (scene, server) = (Scene::new(), Server::start(Vec::new(), false));
    let said = scene.fetching(&server.url).arg("cpu.prof").ok().stderr;
    assert!(said.contains("no debuginfod server") && !said.contains("--debuginfod"), "{said}");
    assert_eq!(server.requests().len(), 1);
    assert!(scene.fetching("").ok().stderr.contains("DEBUGINFOD_URLS names no server"));
}

#[test]
fn a_bad_answer_gives_a_warning_and_stays_out_of_the_cache() {
    let whole = debug_file();
    for (bytes, max_size, complaint) in [
        (file("cpu/split"), "0", "another build id"),
        (answer("200 OK", b"<html>Please sign in</html>"), "0", "no sound ELF file"),
        (whole[..whole.len() / 2].to_vec(), "0", "cannot fetch"),
        (answer("503 Busy", b""), "0", "answered 503"),
        (whole.clone(), "100", "DEBUGINFOD_MAXSIZE"),
    ] {
        let scene = Scene::new();
        let server = Server::with(scene.path("debuginfo"), bytes);
        let url = server.url.replace("://", "://user:secret@");
        let output = scene.fetching(&url).env("DEBUGINFOD_MAXSIZE", max_size).ok();
        assert!(
            output.stderr.contains(complaint) && !output.stderr.contains("secret"),
            "{output:?}"
        );
        assert_eq!(function(&output), "[unknown]");
        assert!(!scene.cached().exists(), "{complaint}");
    }
}

#[test]
fn a_server_that_falls_silent_is_given_up() {
    for length in [0, 1000] {
        let scene = Scene::new();
        let start = debug_file()[..length].to_vec();
        let server = Server::start(vec![(scene.path("debuginfo"), start)], true);
        let said = scene.fetching(&server.url).env("DEBUGINFOD_TIMEOUT", "1").ok().stderr;
        assert!(said.contains("within DEBUGINFOD_TIMEOUT"), "{said}");
        assert!(!scene.cached().exists());
    }
}

#[test]
fn a_program_that_is_gone_is_fetched_for_its_instructions() {
    let scene = Scene::new();
    let path = |name| scene.directory.path().join(name);
    fs::copy(fixture("code/namesakes"), path("app")).unwrap();
    tool("pprof-write").dir(&scene.directory).args("-o cpu.pb.gz cpu.prof").ok();
    fs::remove_file(path("app")).unwrap();
    let server = Server::with(scene.path("executable"), file("code/namesakes"));
    let output = scene.hitprof(&server.url).args("--debuginfod --asm second cpu.pb.gz").ok();
    assert!(output.stdout.contains("<helper>"), "{output:?}");
    assert_eq!(server.requests(), [scene.path("executable")]);
}

#[test]
fn https_needs_a_certificate_that_the_system_trusts() {
    const SERVE: &str = "import http.server, ssl
server = http.server.HTTPServer(('127.0.0.1', 0), http.server.SimpleHTTPRequestHandler)
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain('cert.pem', 'key.pem')
server.socket = tls.wrap_socket(server.socket, server_side=True)
print(server.server_port, flush=True)
server.serve_forever()";
    let (Some(openssl), Some(_)) = (peer("openssl"), peer("python3")) else { return };
    let scene = Scene::new();
    let root = scene.directory.path();
    let request = openssl.dir(root).args("req -x509 -nodes -days 1 -subj /CN=test -newkey ec");
    let request = request.args("-pkeyopt ec_paramgen_curve:P-256 -keyout key.pem -out cert.pem");
    request.args("-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE").ok();
    let served = root.join(&scene.path("debuginfo")[1..]);
    fs::create_dir_all(served.parent().unwrap()).unwrap();
    fs::copy(fixture("code/namesakes.symbols"), served).unwrap();

    let mut python = Command::new("python3");
    python.args(["-c", SERVE]).current_dir(root).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut server = python.spawn().unwrap();
    let mut port = String::new();
    BufReader::new(server.stdout.take().unwrap()).read_line(&mut port).unwrap();
    let url = format!("https://127.0.0.1:{}", port.trim());
    let doubted = scene.fetching(&url).output();
    let trusted = scene.fetching(&url).env("SSL_CERT_FILE", root.join("cert.pem")).output();
    server.kill().and_then(|()| server.wait()).unwrap();
    assert!(doubted.stderr.contains("certificate") && function(&doubted) == "[unknown]");
    assert_eq!((function(&trusted).as_str(), trusted.stderr.as_str()), ("second", ""));
}
