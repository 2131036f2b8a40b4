//! The threads and maps that exist at one moment, with which the next period's file begins.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::rc::Rc;

use proftally_capture::{Map, Sink, Task, TaskId};

/// The kernel still samples a thread while it exits, so the latest ones to end are kept too.
const ENDED_THREADS: usize = 16;

#[derive(Default)]
pub(super) struct Living {
    processes: BTreeMap<i32, Process>,
    kernel: Vec<MappedFile>,
    ended: VecDeque<TaskId>,
}

#[derive(Default)]
struct Process {
    /// The first thread's name, which outlasts that thread.
    name: Rc<[u8]>,
    /// The name of each thread by its tid.
    threads: BTreeMap<i32, Rc<[u8]>>,
    /// In the order of their coming, since a map hides what was there. A fork shares them.
    maps: Rc<Vec<MappedFile>>,
}

#[derive(Clone)]
struct MappedFile {
    range: Range<u64>,
    offset: u64,
    path: Rc<[u8]>,
    build_id: Rc<[u8]>,
    inode: u64,
}

impl Living {
    pub(super) fn follow(&mut self, event: &Task<'_>) {
        match *event {
            Task::Start { task, parent } => {
                let of_parent = self.processes.get(&parent.pid);
                let name = of_parent.and_then(|it| it.threads.get(&parent.tid)).cloned();
                if task.pid != parent.pid {
                    let maps = of_parent.map(|it| Rc::clone(&it.maps)).unwrap_or_default();
                    self.processes.insert(task.pid, Process { maps, ..Process::default() });
                }
                self.ended.retain(|&ended| ended != task);
                self.name(task, name.unwrap_or_default());
            }
            Task::Name(task, name) => self.name(task, name.into()),
            Task::Exec(task, name) => {
                self.processes.remove(&task.pid);
                self.ended.retain(|&ended| ended != task);
                self.name(task, name.into());
            }
            Task::End(task) if self.processes.contains_key(&task.pid) => self.end(task),
            _ => {}
        }
    }

    pub(super) fn map(&mut self, map: &Map<'_>) {
        let maps = match map.pid {
            Some(pid) => Rc::make_mut(&mut self.processes.entry(pid).or_default().maps),
            None => &mut self.kernel,
        };
        maps.retain(|old| old.range.start < map.range.start || old.range.end > map.range.end);
        maps.push(MappedFile {
            range: map.range.clone(),
            offset: map.offset,
            path: map.path.into(),
            build_id: map.build_id.into(),
            inode: map.inode,
        });
    }

    /// Describes it all, as a recorder does for a process that it attaches to.
    pub(super) fn describe(&self, sink: &mut dyn Sink) {
        for file in &self.kernel {
            sink.map(&file.map(None));
        }
        for (&pid, process) in &self.processes {
            let others = process.threads.iter().filter(|&(&tid, _)| tid != pid);
            for (&tid, name) in [(&pid, &process.name)].into_iter().chain(others) {
                if !name.is_empty() {
                    sink.task(&Task::Name(TaskId { pid, tid }, name));
                }
            }
            for file in process.maps.iter() {
                sink.map(&file.map(Some(pid)));
            }
        }
    }

    fn name(&mut self, task: TaskId, name: Rc<[u8]>) {
        let process = self.processes.entry(task.pid).or_default();
        if task.tid == task.pid {
            process.name = Rc::clone(&name);
        }
        process.threads.insert(task.tid, name);
    }

    fn end(&mut self, task: TaskId) {
        self.ended.push_back(task);
        if self.ended.len() > ENDED_THREADS
            && let Some(oldest) = self.ended.pop_front()
            && let Some(process) = self.processes.get_mut(&oldest.pid)
        {
            process.threads.remove(&oldest.tid);
            if process.threads.is_empty() {
                self.processes.remove(&oldest.pid);
            }
        }
    }
}

impl MappedFile {
    fn map(&self, pid: Option<i32>) -> Map<'_> {
        let mut map = Map::new(pid, self.range.clone(), self.offset, &self.path);
        (map.build_id, map.inode) = (&self.build_id, self.inode);
        map
    }
}
