//! Names each distinct place once, by sending its image to whatever knows its names.

mod binary;
mod head_start;
mod jit;
mod memo;

use std::collections::BTreeMap;
use std::mem;

use foldhash::{HashMap, HashSet};

use self::binary::BinaryFacts;
use self::head_start::HeadStarts;
pub(crate) use self::jit::parse_line as parse_jit_map_line;
use self::memo::Memo;
use crate::image::Kind;
use crate::named::Naming;
use crate::threads::Threads;
use crate::{Detail, ImageId, Machine, Named, Place, Unnamed, Warning, go};

/// Names places, and remembers the answers.
///
/// It may serve several machines that were made with the same [`Search`](crate::Search). A file
/// that they have in common is then read only for the places that are new.
pub struct Namer {
    detail: Detail,
    /// Accepts the paths of the images that are named without their lines.
    lacks_lines: fn(&str) -> bool,
    may_start_threads: bool,
    serves_captures: bool,
    /// Kept only [for periods](Self::for_periods) and [for captures](Self::for_captures).
    memos: Option<HashMap<ImageKey, Memo>>,
    head_starts: HeadStarts,
    images: HashMap<ImageKey, KnownImage>,
    warnings: Vec<Warning>,
    warned: HashSet<Warning>,
}

/// Images with equal keys have equal names.
#[derive(Clone, PartialEq, Eq, Hash)]
enum ImageKey {
    File { path: Box<[u8]>, build_id: Box<[u8]>, inode: u64 },
    OfOneMachine { machine: u64, image: ImageId },
}

#[derive(Default)]
struct KnownImage {
    by_offset: HashMap<u64, Named>,
    why_unnamed: Option<Unnamed>,
    /// `None` unless an ELF file gave the names.
    binary: Option<BinaryFacts>,
}

/// The offsets of one image that have to be looked up, in ascending order.
struct Job {
    image: ImageId,
    offsets: Vec<u64>,
    detail: Detail,
    memo: Option<Memo>,
}

impl Namer {
    /// A namer that knows nothing yet.
    pub fn new(detail: Detail) -> Self {
        Self {
            detail,
            lacks_lines: |_| false,
            may_start_threads: true,
            serves_captures: false,
            memos: None,
            head_starts: HeadStarts::default(),
            images: HashMap::default(),
            warnings: Vec::new(),
            warned: HashSet::default(),
        }
    }

    /// Starts no threads, as suits code that runs inside someone else's program.
    pub fn on_one_thread(self) -> Self {
        Self { may_start_threads: false, ..self }
    }

    /// Spends memory so that a few new places cost little, as each period of a recording has.
    pub fn for_periods(self) -> Self {
        Self { memos: Some(HashMap::default()), ..self }
    }

    /// The same for a row of captures. It keeps what it has read of the latest one's files.
    pub fn for_captures(self) -> Self {
        Self { serves_captures: true, ..self.for_periods() }
    }

    /// Reads no DWARF of the images whose paths `test` accepts.
    pub fn without_lines_in(self, test: fn(&str) -> bool) -> Self {
        Self { lacks_lines: test, ..self }
    }

    /// Says that places in this file will be asked for, so that other threads can begin.
    pub fn expect(&mut self, machine: &Machine, image: ImageId) {
        let key = ImageKey::of(machine, image);
        if self.may_start_threads && !self.images.contains_key(&key) {
            self.head_starts.start(machine, image, key);
        }
    }

    /// Names `places`, in their order. An image with new places is read again, so ask for many
    /// at once. Generated code is always looked up anew, since its runtime's map grows.
    pub fn name(&mut self, machine: &Machine, places: &[Place]) -> Vec<Named> {
        self.warn(machine.sources.kernel.warning_about_users_file());
        let mut names = vec![Named::default(); places.len()];
        let mut indices_by_image = BTreeMap::<ImageId, Vec<usize>>::new();
        for (index, &place) in places.iter().enumerate() {
            if let Place::Given { name, .. } = place {
                names[index] = machine.given_names.named(name);
            } else if let Some(image) = place.image() {
                indices_by_image.entry(image).or_default().push(index);
            }
        }

        if let Some(memos) = self.memos.as_mut().filter(|_| self.serves_captures) {
            let keys = indices_by_image.keys().map(|&image| ImageKey::of(machine, image));
            let in_use: HashSet<_> = keys.collect();
            memos.retain(|key, _| in_use.contains(key));
        }

        let mut jobs = Vec::new();
        for (&image, indices) in &indices_by_image {
            let known = self.images.entry(ImageKey::of(machine, image)).or_default();
            if !machine.sources.images.get(image).has_file() {
                known.by_offset.clear();
            }
            let mut offsets: Vec<_> = indices.iter().map(|&index| places[index].offset()).collect();
            offsets.retain(|offset| !known.by_offset.contains_key(offset));
            offsets.sort_unstable();
            offsets.dedup();
            if !offsets.is_empty() {
                let key = ImageKey::of(machine, image);
                let kept = self.memos.as_mut().map(|memos| memos.remove(&key).unwrap_or_default());
                let memo = self.head_starts.take(&key).or(kept);
                let path = String::from_utf8_lossy(machine.image_path(image));
                let detail =
                    if (self.lacks_lines)(&path) { Detail::Functions } else { self.detail };
                jobs.push(Job { image, offsets, detail, memo });
            }
        }
        self.run(machine, jobs);
        self.warn(machine.sources.finder.take_warnings());
        if let Some(memos) = &mut self.memos {
            memos.retain(|_, memo| memo.is_in_use());
            // Later periods have too little work for a pool, which is started each time.
            self.may_start_threads &= memos.is_empty() || self.serves_captures;
        }

        for (image, indices) in indices_by_image {
            let known = &self.images[&ImageKey::of(machine, image)];
            for index in indices {
                names[index] = known.by_offset[&places[index].offset()].clone();
            }
            if known.binary.is_some() && machine.sources.may_be_another_systems_file(image) {
                self.warn([Warning::UncheckedFiles]);
            }
        }
        self.warn(machine.sources.jitdumps.rename(places, self.detail, &mut names));
        names
    }

    /// The build id of the file that gave the names, else the capture's; empty if unknown.
    pub fn build_id<'a>(&'a self, machine: &'a Machine, image: ImageId) -> &'a [u8] {
        let known = self.images.get(&ImageKey::of(machine, image));
        match known.and_then(|known| known.binary.as_ref()) {
            Some(binary) if !binary.build_id.is_empty() => &binary.build_id,
            _ => machine.sources.images.build_id(image),
        }
    }

    /// Why [`name`](Self::name) left places in this image without names, if it left any.
    pub fn why_unnamed(&self, machine: &Machine, image: ImageId) -> Option<&Unnamed> {
        self.images.get(&ImageKey::of(machine, image))?.why_unnamed.as_ref()
    }

    /// The warnings since the last call. Each comes once.
    pub fn take_warnings(&mut self) -> Vec<Warning> {
        mem::take(&mut self.warnings)
    }

    fn run(&mut self, machine: &Machine, mut jobs: Vec<Job>) {
        if jobs.is_empty() {
            return;
        }
        let youngest = youngest_code_by_pid(machine, &jobs);
        let mut work = |threads: Threads| {
            let jobs = jobs.iter_mut().collect();
            threads.map(jobs, |job| look_up(machine, job, &youngest, threads))
        };
        let answers =
            if self.may_start_threads { Threads::start(work) } else { work(Threads::One) };

        for (job, (mut naming, binary)) in jobs.into_iter().zip(answers) {
            let known = self.images.entry(ImageKey::of(machine, job.image)).or_default();
            naming.names.resize(job.offsets.len(), Named::default());
            known.by_offset.extend(job.offsets.into_iter().zip(naming.names));
            known.why_unnamed = Some(naming.why_unnamed);
            if let Some(binary) = binary {
                if job.detail == Detail::Lines {
                    naming.warnings.extend(binary.warning_about_lines(known.by_offset.values()));
                }
                known.binary = Some(binary);
            }
            if let Some((memos, memo)) = self.memos.as_mut().zip(job.memo) {
                memos.insert(ImageKey::of(machine, job.image), memo);
            }
            self.warn(naming.warnings);
        }
    }

    fn warn(&mut self, warnings: impl IntoIterator<Item = Warning>) {
        for warning in warnings {
            if self.warned.insert(warning.clone()) {
                self.warnings.push(warning);
            }
        }
    }
}

impl ImageKey {
    fn of(machine: &Machine, image: ImageId) -> Self {
        let images = &machine.sources.images;
        match images.get(image).kind {
            Kind::File { inode } => Self::File {
                path: images.get(image).path.clone(),
                build_id: images.build_id(image).into(),
                inode,
            },
            _ => Self::OfOneMachine { machine: machine.id, image },
        }
    }
}

/// A pid has one JIT map, which the last of its programs that ran generated code has written.
fn youngest_code_by_pid(machine: &Machine, jobs: &[Job]) -> HashSet<ImageId> {
    let mut youngest = HashMap::default();
    // Jobs are in the order in which their images appeared.
    for job in jobs {
        if let Kind::Generated { pid } = machine.sources.images.get(job.image).kind {
            let in_container = machine.sources.jit_map(job.image).map(|map| map.home.key());
            youngest.insert(in_container.unwrap_or((None, pid)), job.image);
        }
    }
    youngest.into_values().collect()
}

fn look_up(
    machine: &Machine,
    job: &mut Job,
    youngest: &HashSet<ImageId>,
    threads: Threads,
) -> (Naming, Option<BinaryFacts>) {
    let (sources, offsets, detail) = (&machine.sources, &job.offsets[..], job.detail);
    let image = sources.images.get(job.image);
    let naming = match image.kind {
        Kind::File { .. } | Kind::Vdso { .. } => match sources.open(job.image) {
            Ok(mut binary) => {
                // Not when it is opened for unwinding, which must keep up with a recording.
                binary.fetch_debug_file(sources.finder_of(job.image), detail);
                let mut passing = Memo::default();
                let memo = job.memo.as_mut().unwrap_or(&mut passing);
                let mut naming = binary::name(
                    sources.finder_of(job.image),
                    &binary,
                    offsets,
                    detail,
                    memo,
                    threads,
                );
                go::complete_names(&binary, offsets, detail, &mut naming);
                return (naming, Some(BinaryFacts::of(&binary)));
            }
            Err(why) => why.into(),
        },
        Kind::Generated { pid } => {
            let is_last = youngest.contains(&job.image);
            let mut naming =
                jit::name(&sources.finder, pid, sources.jit_map(job.image), is_last, offsets);
            if let Some(why) = sources.jitdumps.why_unnamed(job.image) {
                naming.why_unnamed = why;
            }
            naming
        }
        Kind::Kernel => sources.name_kernel(offsets),
        Kind::Module { start } => match sources.kernel_symbols() {
            Ok(symbols) => symbols.name_module(&image.path, start, offsets),
            Err(why) => why.clone().into(),
        },
    };
    (naming, None)
}
