/*
 * The ptracer is a thread of its own. Signals and new threads then pass without waiting for the
 * loader, and when the thread ends the kernel detaches every tracee where it stands; an explicit
 * detach would have to interrupt each one's system call.
 */
#include "capture/launch.h"

#include <asm/prctl.h>
#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <grp.h>
#include <pthread.h>
#include <pwd.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/priority.h"

#define MAX_GROUPS 1024
/* A program that never sets up thread-local storage is taken as loaded after this many stops. */
#define MAX_LOADING_STOPS 20000
#define SYSCALL_STOP (SIGTRAP | 0x80)

struct launch {
	pid_t pid;
	bool follow; /* children too, and to the end */
	pthread_t thread;
	bool has_thread;
	int go_fd; /* closing it lets the child exec */
	int news_fd;
	sem_t seized, resumed;
	int seize_error;

	/* The ptracer's own: tid -> 1, or more while its program loads, counting the stops. */
	GHashTable *tracees;
	bool exec_seen;

	atomic_int held_pid;
	atomic_int held_stop;
	atomic_bool detached, ended;
	int status;
};

/* Who the command runs as. Looked up before the fork, after which little is safe to call. */
struct identity {
	bool change;
	uid_t uid;
	gid_t gid, groups[MAX_GROUPS];
	int group_count;
	char **environment;
};

static void identity_find(const struct capture_options *options, struct identity *identity)
{
	const struct passwd *user = options->drop_privileges ? getpwuid(options->uid) : NULL;

	*identity = (struct identity){ options->drop_privileges, options->uid, options->gid,
				       .environment = g_get_environ() };
	if (!user)
		return;
	identity->group_count = MAX_GROUPS;
	getgrouplist(user->pw_name, identity->gid, identity->groups, &identity->group_count);
	identity->group_count = MIN(identity->group_count, MAX_GROUPS);
	identity->environment = g_environ_setenv(identity->environment, "HOME", user->pw_dir, true);
	identity->environment =
		g_environ_setenv(identity->environment, "USER", user->pw_name, true);
	identity->environment =
		g_environ_setenv(identity->environment, "LOGNAME", user->pw_name, true);
}

static _Noreturn void run_child(const struct capture_options *options,
				const struct identity *identity, const struct rlimit *files,
				int go_fd, int failure_fd)
{
	char go;

	if (read(go_fd, &go, 1) != 1)
		_exit(1);
	if (options->divert_stdout)
		dup2(STDERR_FILENO, STDOUT_FILENO);
	setrlimit(RLIMIT_NOFILE, files);
	prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0);
	if (!identity->change || (!setgroups(identity->group_count, identity->groups) &&
				  !setgid(identity->gid) && !setuid(identity->uid)))
		execvpe(options->command[0], options->command, identity->environment);
	_exit(write(failure_fd, &errno, sizeof(errno)) < 0 ? 1 : 127);
}

/* Tells the loader, and waits. A cancellation point. */
static void hold(struct launch *launch, pid_t pid, enum launch_stop stop)
{
	launch->held_stop = stop;
	launch->held_pid = pid;
	eventfd_write(launch->news_fd, 1);
	pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, NULL);
	while (sem_wait(&launch->resumed))
		;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
}

/* The dynamic loader sets up TLS once all libraries are mapped, and before any of them runs. */
static bool sets_up_tls(pid_t tid)
{
	struct __ptrace_syscall_info call;

	return ptrace(PTRACE_GET_SYSCALL_INFO, tid, sizeof(call), &call) > 0 &&
	       call.op == PTRACE_SYSCALL_INFO_ENTRY && call.entry.nr == SYS_arch_prctl &&
	       call.entry.args[0] == ARCH_SET_FS;
}

static bool is_stop_signal(int signal)
{
	return signal == SIGSTOP || signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU;
}

static void note_exec(struct launch *launch, pid_t tid)
{
	unsigned long old_tid;

	if (!ptrace(PTRACE_GETEVENTMSG, tid, NULL, &old_tid))
		g_hash_table_remove(launch->tracees, GSIZE_TO_POINTER(old_tid));
	if (!launch->exec_seen)
		hold(launch, tid, LAUNCH_EXEC);
	launch->exec_seen = true;
}

/* Returns false when there is nothing more to follow. */
static bool handle_stop(struct launch *launch, pid_t tid, int status)
{
	int stops = GPOINTER_TO_INT(g_hash_table_lookup(launch->tracees, GINT_TO_POINTER(tid)));
	int event = status >> 16, signal = WSTOPSIG(status);

	if (!stops) {
		stops = 1;
		if (!tgkill(tid, tid, 0))
			hold(launch, tid, LAUNCH_FORKED);
	}
	if (event == PTRACE_EVENT_EXEC) {
		note_exec(launch, tid);
		stops = 2;
	} else if (signal == SYSCALL_STOP && (++stops > MAX_LOADING_STOPS || sets_up_tls(tid))) {
		hold(launch, tid, LAUNCH_LOADED);
		stops = 1;
		if (!launch->follow) {
			ptrace(PTRACE_DETACH, tid, NULL, 0);
			return false;
		}
	}
	g_hash_table_insert(launch->tracees, GINT_TO_POINTER(tid), GINT_TO_POINTER(stops));

	if (event == PTRACE_EVENT_STOP && is_stop_signal(signal))
		ptrace(PTRACE_LISTEN, tid, NULL, 0);
	else
		ptrace(stops > 1 ? PTRACE_SYSCALL : PTRACE_CONT, tid, NULL,
		       event || signal == SYSCALL_STOP ? 0 : signal);
	return true;
}

static bool follow_next(struct launch *launch)
{
	const int whom = __WALL | __WNOTHREAD;
	siginfo_t info;
	int status, ret;

	/* Looking without taking, so that being cancelled here loses no signal of theirs. */
	pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, NULL);
	ret = waitid(P_ALL, 0, &info, WEXITED | WSTOPPED | WNOWAIT | whom);
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
	if (ret)
		return errno == EINTR;
	if (waitpid(info.si_pid, &status, WNOHANG | whom) <= 0)
		return true;
	if (WIFSTOPPED(status))
		return handle_stop(launch, info.si_pid, status);

	g_hash_table_remove(launch->tracees, GINT_TO_POINTER(info.si_pid));
	if (info.si_pid == launch->pid) {
		launch->status = status;
		launch->ended = true;
		eventfd_write(launch->news_fd, 1);
	}
	return true;
}

static void *follow(void *data)
{
	struct launch *launch = data;
	long options = PTRACE_O_TRACEEXEC | PTRACE_O_TRACESYSGOOD;

	priority_raise();
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
	if (launch->follow) /* threads too, because any of them may fork */
		options |= PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE;
	if (ptrace(PTRACE_SEIZE, launch->pid, NULL, options) || write(launch->go_fd, "", 1) != 1)
		launch->seize_error = errno;
	close(launch->go_fd);
	sem_post(&launch->seized);
	g_hash_table_insert(launch->tracees, GINT_TO_POINTER(launch->pid), GINT_TO_POINTER(1));
	while (!launch->seize_error && follow_next(launch))
		;
	launch->detached = true;
	return NULL;
}

static int await_exec(struct launch *launch, const char *command, int failure_fd, struct error *err)
{
	int code = pthread_create(&launch->thread, NULL, follow, launch);

	if (code) {
		close(launch->go_fd);
		return error_set(err, code, "cannot start a thread: %s", g_strerror(code));
	}
	launch->has_thread = true;
	while (sem_wait(&launch->seized))
		;
	if (launch->seize_error)
		return error_set(
			err, launch->seize_error,
			"cannot hold %s at its start, as ptrace is refused: %s; start it yourself and attach with -p",
			command, g_strerror(launch->seize_error));
	if (TEMP_FAILURE_RETRY(read(failure_fd, &code, sizeof(code))) > 0)
		return error_set(err, code, "cannot run %s: %s; check its path and its permissions",
				 command, g_strerror(code));
	return 0;
}

int launch_start(const struct capture_options *options, const struct rlimit *files,
		 struct launch **out, struct error *err)
{
	struct identity identity;
	struct launch *launch;
	int go[2], failure[2], ret;

	if (pipe2(go, O_CLOEXEC) || pipe2(failure, O_CLOEXEC))
		return error_set(err, errno, "cannot make a pipe: %m");
	launch = g_new0(struct launch, 1);
	launch->follow = !options->no_ptrace;
	launch->go_fd = go[1];
	launch->news_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	launch->tracees = g_hash_table_new(NULL, NULL);
	sem_init(&launch->seized, 0, 0);
	sem_init(&launch->resumed, 0, 0);

	identity_find(options, &identity);
	launch->pid = fork();
	if (!launch->pid) {
		close(go[1]);
		run_child(options, &identity, files, go[0], failure[1]);
	}
	ret = launch->pid < 0 ? error_set(err, errno, "cannot fork: %m") : 0;
	g_strfreev(identity.environment);
	close(go[0]);
	close(failure[1]);
	ret = ret ?: await_exec(launch, options->command[0], failure[0], err);
	close(failure[0]);
	if (ret)
		g_clear_pointer(&launch, launch_free);
	*out = launch;
	return ret;
}

void launch_release(struct launch *launch)
{
	if (!launch->has_thread)
		return;
	pthread_cancel(launch->thread);
	pthread_join(launch->thread, NULL);
	launch->has_thread = false;
	launch->detached = true;
}

void launch_free(struct launch *launch)
{
	if (!launch)
		return;
	launch_release(launch);
	close(launch->news_fd);
	g_hash_table_unref(launch->tracees);
	g_free(launch);
}

bool launch_ended(struct launch *launch, int *status)
{
	if (launch->detached && !launch->ended &&
	    waitpid(launch->pid, &launch->status, WNOHANG) > 0 && !WIFSTOPPED(launch->status))
		launch->ended = true;
	if (!launch->ended)
		return false;
	*status = launch->status;
	return true;
}

int launch_fd(const struct launch *launch)
{
	return launch->news_fd;
}

bool launch_next_stop(struct launch *launch, uint32_t *pid, enum launch_stop *stop)
{
	eventfd_t news;

	eventfd_read(launch->news_fd, &news);
	*pid = atomic_exchange(&launch->held_pid, 0);
	*stop = launch->held_stop;
	return *pid;
}

void launch_resume(void *launch)
{
	sem_post(&((struct launch *)launch)->resumed);
}
