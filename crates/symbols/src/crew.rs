//! Threads that are given work again and again, with the feature `parallel`.

/// The calling thread and its helpers, each with a `Member` of its own.
pub struct Crew<Member> {
    /// The caller's comes first.
    members: Vec<Member>,
    /// It starts at the first use, and holds `None` with one processor or if no thread can start.
    #[cfg(feature = "parallel")]
    helpers: std::sync::OnceLock<Option<rayon::ThreadPool>>,
}

impl<Member: Clone + Send> Crew<Member> {
    /// Each helper will get a clone of the caller's member.
    pub fn new(member: Member) -> Self {
        Self {
            members: vec![member],
            #[cfg(feature = "parallel")]
            helpers: std::sync::OnceLock::new(),
        }
    }

    /// Those that have worked so far, and perhaps others.
    pub fn members(&mut self) -> &mut [Member] {
        &mut self.members
    }

    /// Runs `work` on up to `most` threads. The caller is one of them, once it has done `first`.
    #[cfg_attr(not(feature = "parallel"), allow(unused_variables))]
    pub fn run(&mut self, most: usize, work: impl Fn(&mut Member) + Sync, first: impl FnOnce()) {
        #[cfg(feature = "parallel")]
        if most > 1
            && let Some(helpers) = self.helpers.get_or_init(start_helpers)
        {
            while self.members.len() <= helpers.current_num_threads() {
                self.members.push(self.members[0].clone());
            }
            let (own, others) = self.members.split_at_mut(1);
            return helpers.in_place_scope(|scope| {
                for member in others.iter_mut().take(most - 1) {
                    scope.spawn(|_| work(member));
                }
                first();
                work(&mut own[0]);
            });
        }
        first();
        work(&mut self.members[0]);
    }
}

#[cfg(feature = "parallel")]
fn start_helpers() -> Option<rayon::ThreadPool> {
    /// More would mostly wait for the caller, and each has tables of its own.
    const MOST_HELPERS: usize = 15;
    let helpers = std::thread::available_parallelism().ok()?.get() - 1;
    let pool = rayon::ThreadPoolBuilder::new().num_threads(helpers.min(MOST_HELPERS));
    if helpers == 0 { None } else { pool.build().ok() }
}
