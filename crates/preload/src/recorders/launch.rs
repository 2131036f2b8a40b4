//! Notes each program that is started, so that the tool can name those it never hears from.

use core::ffi::{CStr, c_char, c_int};
use core::sync::atomic::Ordering::Relaxed;

use crate::layout::{Entry, Launch};
use crate::runtime::environment::{self, Strings};
use crate::runtime::{late, process, shared_memory, thread};
use crate::sys;

type Path = *const c_char;
type Exec = unsafe extern "C" fn(Path, Strings, Strings) -> c_int;

next! {
    static EXECVE: fn(Path, Strings, Strings) -> c_int = c"execve";
    static EXECVPE: fn(Path, Strings, Strings) -> c_int = c"execvpe";
    static SPAWN: fn(*mut c_int, Path, usize, usize, Strings, Strings) -> c_int = c"posix_spawn";
    static SPAWNP: fn(*mut c_int, Path, usize, usize, Strings, Strings) -> c_int = c"posix_spawnp";
    static SYSTEM: fn(Path) -> c_int = c"system";
    static POPEN: fn(Path, Path) -> usize = c"popen";
}

/// This may run in a `vfork` child, which borrows its parent's slot but has its own pid.
///
/// # Safety
/// The arguments must be those that `next` takes.
unsafe fn exec(next: Exec, path: Path, arguments: Strings, environment: Strings) -> c_int {
    let header = shared_memory::header().filter(|header| !process::is_left_out(header));
    let last_process = header.map(|header| header.processes.load(Relaxed));
    // SAFETY: the caller's promise.
    unsafe {
        let launch = last_process.and_then(|last| note(sys::pid(), last, path, environment));
        let result = environment::for_child(environment, |given| next(path, arguments, given));
        if let Some(launch) = launch {
            launch.pid.store(Launch::FAILED, Relaxed);
        }
        result
    }
}

macro_rules! exec_wrappers {
    ($($plain:ident, $with_environment:ident => $next:ident;)*) => {$(
        #[cfg_attr(preloaded, unsafe(no_mangle))]
        unsafe extern "C" fn $with_environment(path: Path, list: Strings, given: Strings) -> c_int {
            // SAFETY: the arguments are the caller's.
            unsafe { exec($next.get(), path, list, given) }
        }

        #[cfg_attr(preloaded, unsafe(no_mangle))]
        unsafe extern "C" fn $plain(path: Path, list: Strings) -> c_int {
            // SAFETY: the arguments are the caller's.
            unsafe { exec($next.get(), path, list, environment::current()) }
        }
    )*};
}

exec_wrappers! {
    execv, execve => EXECVE;
    execvp, execvpe => EXECVPE;
}

/// Stable Rust cannot define a variadic function. These put the arguments that came in registers
/// in front of those on the stack, which makes them the array that `$target` takes.
macro_rules! list_wrappers {
    ($($symbol:literal => $target:path;)*) => {$(
        #[cfg(target_arch = "x86_64")]
        export!(@function $symbol, $target,
            "pop r11\n.cfi_def_cfa_offset 0\n.cfi_register rip, r11",
            ".irp argument, r9, r8, rcx, rdx, rsi, r11",
            "push \\argument\n.cfi_adjust_cfa_offset 8",
            ".endr\n.cfi_offset rip, -48",
            "lea rsi, [rsp + 8]\ncall {}",
            "pop r11\n.cfi_def_cfa_offset 40\n.cfi_register rip, r11",
            "add rsp, 40\n.cfi_def_cfa_offset 0",
            "push r11\n.cfi_def_cfa_offset 8\n.cfi_offset rip, -8\nret"
        );
        #[cfg(target_arch = "aarch64")]
        export!(@function $symbol, $target,
            "stp x30, x1, [sp, -64]!\n.cfi_def_cfa_offset 64\n.cfi_offset x30, -64",
            "stp x2, x3, [sp, 16]\nstp x4, x5, [sp, 32]\nstp x6, x7, [sp, 48]",
            "add x1, sp, 8\nbl {}",
            "ldr x30, [sp], 64\n.cfi_def_cfa_offset 0\n.cfi_restore x30\nret"
        );
    )*};
}

list_wrappers! {
    "execl" => execv;
    "execlp" => execvp;
    "execle" => exec_with_last;
}

/// The environment follows the null pointer that ends the arguments.
unsafe extern "C" fn exec_with_last(path: Path, arguments: Strings) -> c_int {
    // SAFETY: that is how `execle` is called.
    unsafe {
        let count = (0..).take_while(|&index| !(*arguments.add(index)).is_null()).count();
        execve(path, arguments, (*arguments.add(count + 1)).cast())
    }
}

macro_rules! spawn_wrappers {
    ($($symbol:literal as $name:ident => $next:ident;)*) => {$(
        export!($symbol @ "GLIBC_2.15" => $name);

        unsafe extern "C" fn $name(
            child: Option<&mut c_int>,
            path: Path,
            actions: usize,
            attributes: usize,
            arguments: Strings,
            environment: Strings,
        ) -> c_int {
            // SAFETY: the arguments are the caller's.
            unsafe {
                spawn(child, path, environment, |pid, environment| {
                    $next.get()(pid, path, actions, attributes, arguments, environment)
                })
            }
        }
    )*};
}

spawn_wrappers! {
    "posix_spawn" as spawn_by_path => SPAWN;
    "posix_spawnp" as spawn_by_name => SPAWNP;
}

/// # Safety
/// `path` must be null or a string.
unsafe fn spawn(
    child: Option<&mut c_int>,
    path: Path,
    environment: Strings,
    run: impl FnOnce(&mut c_int, Strings) -> c_int,
) -> c_int {
    let header = shared_memory::header().filter(|header| header.only_child_of == 0);
    let last_process = header.map(|header| header.processes.load(Relaxed));
    let mut unwanted = 0;
    let pid = child.unwrap_or(&mut unwanted);
    let result = environment::for_child(environment, |environment| run(pid, environment));
    if let (0, Some(last_process)) = (result, last_process) {
        // SAFETY: the caller's promise.
        unsafe { note(*pid as usize, last_process, path, environment) };
    }
    result
}

#[cfg_attr(preloaded, unsafe(no_mangle))]
unsafe extern "C" fn system(command: Path) -> c_int {
    // SAFETY: the argument is the caller's.
    unsafe {
        note_shell(command);
        SYSTEM.get()(command)
    }
}

#[cfg_attr(preloaded, unsafe(no_mangle))]
unsafe extern "C" fn popen(command: Path, mode: Path) -> usize {
    // SAFETY: the arguments are the caller's.
    unsafe {
        note_shell(command);
        POPEN.get()(command, mode)
    }
}

/// libc starts the shell past our wrappers and keeps its pid to itself, so a command is noted
/// only if it is sure to be missed.
///
/// # Safety
/// `command` must be null or a string.
unsafe fn note_shell(command: Path) {
    let environment = environment::current();
    if shared_memory::header().is_some_and(|header| header.only_child_of == 0)
        && (late::is_late() || !environment::leads_to_recorder(environment))
    {
        // SAFETY: the caller's promise.
        unsafe { note(Launch::UNKNOWN_PID as usize, 0, command, environment) };
    }
}

/// # Safety
/// `path` must be null or a string.
unsafe fn note(
    pid: usize,
    after_process: u64,
    path: Path,
    environment: Strings,
) -> Option<&'static Entry<Launch>> {
    if environment::only_lists_libraries(environment) {
        return None;
    }
    // SAFETY: the caller's promise.
    let path = unsafe { CStr::from_ptr(path.as_ref()?) }.to_bytes();
    let obstacle = if late::is_late() {
        Launch::AFTER_ATTACHING
    } else if !environment::leads_to_recorder(environment) {
        Launch::CLEARED_ENVIRONMENT
    } else if shared_memory::is_another_tools(environment) {
        Launch::OTHER_RECORDING
    } else if shared_memory::is_out_of_reach(environment) {
        Launch::OUT_OF_REACH
    } else {
        0
    };
    let launch = Launch { pid: (pid as u64).into(), after_process, obstacle };
    thread::current()?.enter(|tables| tables.append_launch(launch, path))
}
