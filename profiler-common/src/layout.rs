//! The members of kernel structures that the kernel side reads.
//!
//! Rust's BPF target has no CO-RE, so userspace finds their offsets in the running kernel's BTF.

/// The offset of a member that this kernel does not have.
pub const ABSENT: u32 = u32::MAX;

/// Offsets in bytes, indexed by [`Member`].
pub type Layout = [u32; Member::PATHS.len()];

macro_rules! members {
    ($($name:ident = $path:literal,)*) => {
        #[derive(Clone, Copy, Debug)]
        pub enum Member {
            $($name,)*
        }

        impl Member {
            /// `|` parts the spellings of different versions; `?` marks a member that may be absent.
            pub const PATHS: &[&str] = &[$($path,)*];
        }
    };
}

members! {
    TaskMm = "task_struct.mm",
    TaskPid = "task_struct.pid",
    TaskTgid = "task_struct.tgid",
    TaskThreadPid = "task_struct.thread_pid",
    TaskLeader = "task_struct.group_leader",
    TaskStack = "task_struct.stack",
    TaskSleeps = "task_struct.nvcsw",
    TaskPreemptions = "task_struct.nivcsw",
    TaskSignalStack = "task_struct.sas_ss_sp",
    TaskSignalStackSize = "task_struct.sas_ss_size",
    TaskThreadPointer = "task_struct.thread.fsbase|task_struct.thread.uw.tp_value",
    TaskStatus = "?task_struct.thread_info.status",
    TaskStart = "task_struct.start_time",
    TaskExecs = "task_struct.self_exec_id",
    TaskFs = "task_struct.fs",
    TaskCred = "task_struct.real_cred",
    TaskUprobes = "?task_struct.utask",
    CredUid = "cred.euid",
    PidLevel = "pid.level",
    PidNumbers = "pid.numbers",
    UpidNamespace = "upid.ns",
    PidNamespaceInode = "pid_namespace.ns.inum",

    MmId = "?mm_struct.context.ctx_id",
    MmVdso = "mm_struct.context.vdso",
    MmStartCode = "mm_struct.start_code",
    MmEndCode = "mm_struct.end_code",
    MmStartStack = "mm_struct.start_stack",
    MmExecutable = "mm_struct.exe_file",
    MmMappings = "mm_struct.map_count",
    MmChanges = "?mm_struct.mm_lock_seq",
    MmUprobeArea = "?mm_struct.uprobes_state.xol_area",
    MmTreeRoot = "mm_struct.mm_rb.rb_node|mm_struct.mm_mt.ma_root",
    MapleRangeSlots = "?maple_range_64.slot",
    MapleGapRangeSlots = "?maple_arange_64.slot",
    VmaTreeNode = "?vm_area_struct.vm_rb",
    RedBlackLeft = "rb_node.rb_left",
    RedBlackRight = "rb_node.rb_right",

    VmaStart = "vm_area_struct.vm_start",
    VmaEnd = "vm_area_struct.vm_end",
    VmaMm = "vm_area_struct.vm_mm",
    VmaFlags = "vm_area_struct.vm_flags|vm_area_struct.flags",
    VmaPageOffset = "vm_area_struct.vm_pgoff",
    VmaFile = "vm_area_struct.vm_file",

    FileInode = "file.f_inode",
    FileMount = "file.f_path.mnt",
    FileDentry = "file.f_path.dentry",
    FileOverlayMount = "?backing_file.user_path.mnt",
    FileOverlayDentry = "?backing_file.user_path.dentry",
    InodeNumber = "inode.i_ino",
    InodeSize = "inode.i_size",
    InodeSuperblock = "inode.i_sb",
    InodeSeconds = "inode.i_mtime_sec|inode.__i_mtime.tv_sec|inode.i_mtime.tv_sec",
    InodeNanoseconds = "inode.i_mtime_nsec|inode.__i_mtime.tv_nsec|inode.i_mtime.tv_nsec",
    InodeChangeSeconds = "inode.i_ctime_sec|inode.__i_ctime.tv_sec|inode.i_ctime.tv_sec",
    InodeChangeNanoseconds = "inode.i_ctime_nsec|inode.__i_ctime.tv_nsec|inode.i_ctime.tv_nsec",
    InodeGeneration = "inode.i_generation",
    InodeLinks = "inode.i_nlink",
    SuperblockDevice = "super_block.s_dev",
    DentryParent = "dentry.d_parent",
    DentryName = "dentry.d_name.name",
    DentryInode = "dentry.d_inode",
    DentrySuperblock = "dentry.d_sb",
    FsRootMount = "fs_struct.root.mnt",
    FsRootDentry = "fs_struct.root.dentry",
    MountPublic = "mount.mnt",
    MountRoot = "mount.mnt.mnt_root",
    MountSuperblock = "mount.mnt.mnt_sb",
    MountParent = "mount.mnt_parent",
    MountPoint = "mount.mnt_mountpoint",
    MountId = "mount.mnt_id",

    UprobeAreaAddress = "?xol_area.vaddr",
    UprobeAddress = "?uprobe_task.vaddr",
    UprobeCopy = "?uprobe_task.xol_vaddr",
    UprobeReturns = "?uprobe_task.return_instances",
    ReturnSlot = "?return_instance.stack",
    ReturnAddress = "?return_instance.orig_ret_vaddr",
    ReturnNext = "?return_instance.next",

    PerfContextEvent = "bpf_perf_event_data_kern.event",
    PerfContextData = "bpf_perf_event_data_kern.data",
    PerfDataWeight = "?perf_sample_data.weight",
    PerfDataSource = "?perf_sample_data.data_src",
    PerfTimerExpiry = "perf_event.hw.hrtimer.node.expires",
}
