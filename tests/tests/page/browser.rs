//! Headless Chromium, driven through its debugging pipe with a real pointer and real keys.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};

use proftally_tests::peer;
use serde_json::{Value, json};

/// Chromium refuses its sandbox to root. The pages are our own, and no host name resolves. It ends
/// when its pipe closes, which it reads and writes as descriptors 3 and 4.
const START: &str = "rm -rf \"$HOME\"; exec timeout 900 chromium --headless --no-sandbox \
    --disable-gpu --disable-background-networking --disable-component-update --no-first-run \
    '--host-resolver-rules=MAP * ~NOTFOUND' --user-data-dir=\"$HOME\" --remote-debugging-pipe \
    3<&0 4>&1 </dev/null >/dev/null 2>&1";
pub(crate) const SHIFT: u8 = 8;

/// A start takes longer than most tests, so they take turns with one browser.
static BROWSER: Mutex<Option<Browser>> = Mutex::new(None);

struct Browser {
    process: Child,
    replies: BufReader<ChildStdout>,
    session: Option<String>,
    last_id: u64,
    /// Scripts' errors, and what the page's policy refused.
    errors: Vec<Value>,
    has_loaded: bool,
}

impl Browser {
    fn start() -> Self {
        let mut shell = Command::new("sh");
        let home = Path::new(env!("CARGO_TARGET_TMPDIR")).join("chromium");
        shell.args(["-c", START]).env("HOME", home).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = shell.spawn().unwrap();
        let replies = BufReader::new(process.stdout.take().unwrap());
        let errors = Vec::new();
        let mut browser =
            Self { process, replies, session: None, last_id: 0, errors, has_loaded: false };
        let target = browser.call("Target.createTarget", json!({"url": "about:blank"}));
        let target = json!({"targetId": target["targetId"], "flatten": true});
        let session = browser.call("Target.attachToTarget", target);
        browser.session = session["sessionId"].as_str().map(Into::into);
        for domain in ["Page", "Runtime", "Log"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser.call("Emulation.setFocusEmulationEnabled", json!({"enabled": true}));
        browser
    }

    fn call(&mut self, method: &str, parameters: Value) -> Value {
        self.last_id += 1;
        let mut request = json!({"id": self.last_id, "method": method, "params": parameters});
        if let Some(session) = &self.session {
            request["sessionId"] = session.as_str().into();
        }
        let pipe = self.process.stdin.as_mut().unwrap();
        pipe.write_all(format!("{request}\0").as_bytes()).unwrap();
        loop {
            let mut message = self.receive();
            if message["id"] == self.last_id {
                assert!(message["error"].is_null(), "{method}: {message}");
                return message["result"].take();
            }
        }
    }

    fn receive(&mut self) -> Value {
        let mut bytes = Vec::new();
        self.replies.read_until(0, &mut bytes).unwrap();
        assert_eq!(bytes.pop(), Some(0), "Chromium has ended");
        let message: Value = serde_json::from_slice(&bytes).unwrap();
        self.has_loaded |= message["method"] == "Page.loadEventFired";
        if message["method"] == "Runtime.exceptionThrown"
            || message["params"]["entry"]["level"] == "error"
        {
            self.errors.push(message.clone());
        }
        message
    }

    fn load(&mut self, method: &str, parameters: Value) {
        self.has_loaded = false;
        self.call(method, parameters);
        while !self.has_loaded {
            self.receive();
        }
    }
}

/// One test's turn with the browser.
pub(crate) struct Tab(MutexGuard<'static, Option<Browser>>);

impl Tab {
    /// Opens a file in a window of 1400 by 900 pixels, or skips where there is no Chromium.
    pub(crate) fn open(file: &Path) -> Option<Self> {
        peer("chromium")?;
        let mut tab = Self(BROWSER.lock().unwrap_or_else(PoisonError::into_inner));
        tab.browser().errors.clear();
        tab.resize(1400, 900);
        tab.prefer("light");
        tab.visit(&format!("file://{}", file.display()));
        Some(tab)
    }

    fn browser(&mut self) -> &mut Browser {
        self.0.get_or_insert_with(Browser::start)
    }

    /// Opens an address afresh, as somebody does who was sent it.
    pub(crate) fn visit(&mut self, address: &str) {
        for url in ["about:blank", address] {
            self.browser().load("Page.navigate", json!({"url": url}));
        }
    }

    pub(crate) fn reload(&mut self) {
        self.browser().load("Page.reload", json!({}));
    }

    pub(crate) fn resize(&mut self, width: u32, height: u32) {
        let size =
            json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.browser().call("Emulation.setDeviceMetricsOverride", size);
        self.get("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))");
    }

    pub(crate) fn prefer(&mut self, scheme: &str) {
        let features = json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]});
        self.browser().call("Emulation.setEmulatedMedia", features);
    }

    /// The value of an expression, which can use the functions of `seen.js`.
    #[track_caller]
    pub(crate) fn get(&mut self, expression: &str) -> Value {
        let expression = format!("{{ {}; {expression} }}", include_str!("seen.js"));
        let request =
            json!({"expression": expression, "returnByValue": true, "awaitPromise": true});
        let browser = self.browser();
        let mut reply = browser.call("Runtime.evaluate", request);
        assert!(browser.errors.is_empty(), "the page failed: {:#}", json!(browser.errors));
        assert!(reply["exceptionDetails"].is_null(), "{:#}", reply["exceptionDetails"]);
        reply["result"]["value"].take()
    }

    #[track_caller]
    pub(crate) fn text(&mut self, selector: &str) -> String {
        self.get(&format!("$({selector:?}).textContent")).as_str().unwrap().to_owned()
    }

    /// Moves the pointer to a part of an element's width. `element` is an expression.
    #[track_caller]
    fn point(&mut self, kind: &str, element: &str, part: f64) {
        let mut event = self.get(&format!("pointOn({element}, {part})"));
        (event["type"], event["button"], event["clickCount"]) =
            (kind.into(), "left".into(), 1.into());
        self.browser().call("Input.dispatchMouseEvent", event);
    }

    #[track_caller]
    pub(crate) fn hover(&mut self, element: &str) {
        self.point("mouseMoved", element, 0.5);
    }

    #[track_caller]
    pub(crate) fn click(&mut self, element: &str) {
        self.drag(element, 0.5, 0.5);
    }

    #[track_caller]
    pub(crate) fn drag(&mut self, element: &str, from: f64, to: f64) {
        let steps = [("mouseMoved", from), ("mousePressed", from), ("mouseMoved", to)];
        for (kind, part) in steps.into_iter().chain([("mouseReleased", to)]) {
            self.point(kind, element, part);
        }
    }

    /// Presses keys by their names, which blanks separate.
    pub(crate) fn press(&mut self, keys: &str, modifiers: u8) {
        for key in keys.split(' ') {
            let (code, text) = match key {
                "Tab" => (9, ""),
                "Enter" => (13, "\r"),
                _ => (0, ""),
            };
            for kind in ["keyDown", "keyUp"] {
                let event = json!({
                    "type": kind, "key": key, "windowsVirtualKeyCode": code, "text": text,
                    "modifiers": modifiers,
                });
                self.browser().call("Input.dispatchKeyEvent", event);
            }
        }
    }

    /// Presses Tab until an element has the focus.
    #[track_caller]
    pub(crate) fn tab_to(&mut self, selector: &str) {
        for _ in 0..100 {
            self.press("Tab", 0);
            if self.get(&format!("document.activeElement?.matches({selector:?})")) == true {
                return;
            }
        }
        panic!("Tab does not reach {selector}");
    }

    /// Types a search, and gives what the page says of it.
    pub(crate) fn search(&mut self, text: &str) -> String {
        self.get("document.activeElement?.blur()");
        self.press("/", 0);
        self.browser().call("Input.insertText", json!({"text": text}));
        self.text("#matched")
    }
}
