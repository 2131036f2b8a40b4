#!/busybox/sh
# A guest's first process. It mounts the host's directories, runs /job, and writes the exit status
# to /out/status.
export PATH=/busybox
/busybox/busybox --install -s /busybox
trap 'echo 0 > /proc/sys/kernel/printk; reboot -f' EXIT
set -e

mkdir -p /dev /etc /home/user /out /proc /root /sys /tmp /usr
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t tracefs tracefs /sys/kernel/tracing
mount -t devtmpfs devtmpfs /dev
mkdir /dev/pts /dev/shm
mount -t devpts devpts /dev/pts
mount -t tmpfs tmpfs /dev/shm
mount -t tmpfs tmpfs /tmp
ln -s /proc/self/fd /dev/fd
ln -s fd/0 /dev/stdin
ln -s fd/1 /dev/stdout
ln -s fd/2 /dev/stderr
ip link set lo up
stty -onlcr

for module in /modules/*; do insmod "$module"; done
transport=trans=virtio,version=9p2000.L,msize=512000
mount -t 9p -o $transport out /out
while read -r tag directory; do
    mkdir -p "$directory"
    mount -t 9p -o $transport,ro,cache=loose "$tag" "$directory"
done < /shares
for name in bin sbin lib lib64; do ln -s usr/$name /$name; done

printf 'root:x:0:0::/root:/bin/sh\nuser:x:1000:1000::/home/user:/bin/sh\n' > /etc/passwd
printf 'root:x:0:\nuser:x:1000:\n' > /etc/group
chown user:user /home/user
chmod 755 /
. /settings

echo "Linux $(uname -rm), $(/usr/bin/getconf GNU_LIBC_VERSION), $(nproc) CPUs," \
    "perf_event_paranoid $(cat /proc/sys/kernel/perf_event_paranoid)," \
    "ptrace_scope $(cat /proc/sys/kernel/yama/ptrace_scope)"
# The job gets a pipe, so that the tools do not take the console for a user's terminal.
set +e
{ sh /job < /dev/null 2>&1; echo $? > /out/status; } | cat
