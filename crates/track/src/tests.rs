use proftally_capture::{self as capture, Owner, Task, TaskId, ThreadId};

use crate::tracker::{EXITED_PROCESSES, EXITED_TASKS};
use crate::{OnExec, Thread, Tracker};

const SHELL: TaskId = id(1, 1);

const fn id(pid: i32, tid: i32) -> TaskId {
    TaskId { pid, tid }
}

/// A tracker that knows a shell, with one library in its address space.
fn with_shell(on_exec: OnExec) -> Tracker<Vec<&'static str>> {
    let mut tracker: Tracker<Vec<_>> = Tracker::new(on_exec);
    tracker.follow(&Task::Name(SHELL, b"sh"));
    tracker.space(1).push("libc");
    tracker
}

fn thread(tracker: &mut Tracker<Vec<&'static str>>, task: TaskId) -> Thread {
    let index = tracker.resolve(Owner::Task(task)).thread;
    tracker.threads().nth(index.0 as usize).unwrap()
}

#[test]
fn a_fork_inherits_its_name_and_maps_and_an_exec_drops_them() {
    for (on_exec, names) in [(OnExec::NewThread, vec!["sh", "cc"]), (OnExec::Rename, vec!["cc"])] {
        let mut tracker = with_shell(on_exec);
        tracker.follow(&Task::Start { task: id(2, 2), parent: SHELL });
        tracker.resolve(Owner::Task(id(2, 2)));
        assert_eq!(tracker.space(2), &["libc"]);
        tracker.follow(&Task::Exec(id(2, 2), b"cc"));
        tracker.resolve(Owner::Task(id(2, 2)));
        assert!(tracker.space(2).is_empty());
        assert_eq!(tracker.space(1), &["libc"]);
        let processes: Vec<_> =
            tracker.threads().map(|it| it.process.unwrap().to_string()).collect();
        assert_eq!(processes, names);
    }
}

#[test]
fn threads_and_their_process_have_their_latest_names() {
    let mut tracker = with_shell(OnExec::NewThread);
    tracker.follow(&Task::Start { task: id(1, 5), parent: SHELL });
    tracker.resolve(Owner::Task(id(1, 5)));
    tracker.follow(&Task::Name(id(1, 5), b"worker"));
    tracker.follow(&Task::Name(SHELL, b"server"));
    let worker = thread(&mut tracker, id(1, 5));
    assert_eq!(
        (worker.name.as_deref(), worker.process.as_deref()),
        (Some("worker"), Some("server"))
    );
}

#[test]
fn a_reused_pid_is_another_process() {
    let mut tracker = with_shell(OnExec::NewThread);
    for generation in 0..3 {
        tracker.follow(&Task::Start { task: id(2, 2), parent: SHELL });
        tracker.follow(&Task::Exec(id(2, 2), b"job"));
        tracker.follow(&Task::Start { task: id(2, 3), parent: id(2, 2) });
        assert_eq!(thread(&mut tracker, id(2, 3)).generation, generation);
        tracker.follow(&Task::End(id(2, 3)));
        tracker.follow(&Task::End(id(2, 2)));
    }
    assert_eq!(tracker.threads().len(), 3);
}

#[test]
fn what_has_exited_is_forgotten() {
    let mut tracker = with_shell(OnExec::NewThread);
    let (sampled, survivor) = (id(2, 2), id(3, 4));
    tracker.follow(&Task::Start { task: sampled, parent: SHELL });
    let resolved = tracker.resolve(Owner::Task(sampled));
    tracker.follow(&Task::End(sampled));
    tracker.follow(&Task::Start { task: id(3, 3), parent: SHELL });
    tracker.follow(&Task::Start { task: survivor, parent: id(3, 3) });
    tracker.follow(&Task::End(id(3, 3)));
    for pid in (10..60_000).step_by(2) {
        // The second thread execs, so its own tid never ends.
        tracker.follow(&Task::Start { task: id(pid, pid), parent: SHELL });
        tracker.follow(&Task::Start { task: id(pid, pid + 1), parent: id(pid, pid) });
        tracker.follow(&Task::End(id(pid, pid)));
        tracker.follow(&Task::Exec(id(pid, pid), b"job"));
        tracker.space(pid).push("job");
        tracker.follow(&Task::End(id(pid, pid)));
    }
    let [tasks, processes, spaces] = tracker.sizes();
    assert!(tasks <= EXITED_TASKS + 3 && processes <= EXITED_TASKS + 3, "{tasks} {processes}");
    assert_eq!(spaces, EXITED_PROCESSES + 2);
    assert_eq!(tracker.resolve(Owner::Task(sampled)), resolved);
    assert_eq!(tracker.space(3), &["libc"]);
    assert_eq!(thread(&mut tracker, survivor).process.as_deref(), Some("sh"));
}

#[test]
fn a_thread_that_is_defined_again_keeps_its_identity() {
    let mut tracker: Tracker = Tracker::new(OnExec::NewThread);
    let mut given = capture::Thread::default();
    for name in [b"before", b"after!"] {
        (given.pid, given.name) = (Some(7), name);
        tracker.define(ThreadId(0), &given);
        assert_eq!(tracker.resolve(Owner::Defined(ThreadId(0))).pid, 7);
    }
    let names: Vec<_> = tracker.threads().map(|thread| thread.name).collect();
    assert_eq!(names, [Some("after!".into())]);
}

#[test]
fn a_needed_thread_ends_with_its_process_unless_that_was_the_last() {
    let mut tracker = with_shell(OnExec::NewThread);
    tracker.follow(&Task::Start { task: id(2, 2), parent: SHELL });
    tracker.resolve(Owner::Task(SHELL));
    tracker.resolve(Owner::Task(id(2, 2)));
    let mut stay_after_end_of = |task| {
        tracker.follow(&Task::End(task));
        Vec::from_iter(tracker.end_period(|_| true).iter().map(Option::is_some))
    };
    assert_eq!(stay_after_end_of(id(2, 2)), [true, false]);
    assert_eq!(stay_after_end_of(SHELL), [true]);
}
