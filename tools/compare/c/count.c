// A plugin for qemu-user 7.2 that counts how often each run of a program's
// instructions is executed. At the exit it writes a line for each run to the
// file $COUNT_FILE: its address in hex, its length, and that count.
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

// What is needed of qemu-plugin.h, which Debian does not ship.
typedef uint64_t plugin;
void qemu_plugin_register_vcpu_tb_trans_cb(plugin, void (*)(plugin, void *block));
void qemu_plugin_register_vcpu_tb_exec_inline(void *block, int operation, void *counter, uint64_t operand);
void qemu_plugin_register_atexit_cb(plugin, void (*)(plugin, void *), void *);
uint64_t qemu_plugin_tb_vaddr(const void *block);
size_t qemu_plugin_tb_n_insns(const void *block);
enum { QEMU_PLUGIN_INLINE_ADD_U64 };

const int qemu_plugin_version = 1;

struct run {
	unsigned long long address, length, times;
	struct run *older;
};

static _Atomic(struct run *) newest;

static void watch(plugin self, void *block) {
	struct run *r = malloc(sizeof *r);
	if (!r)
		abort();
	*r = (struct run){qemu_plugin_tb_vaddr(block), qemu_plugin_tb_n_insns(block)};
	r->older = atomic_exchange(&newest, r);
	// Two threads in one run at once can lose a count, hence GOMAXPROCS=1.
	qemu_plugin_register_vcpu_tb_exec_inline(block, QEMU_PLUGIN_INLINE_ADD_U64, &r->times, 1);
}

static void report(plugin self, void *file) {
	for (struct run *r = newest; r; r = r->older)
		fprintf(file, "%llx %llu %llu\n", r->address, r->length, r->times);
	fclose(file);
}

int qemu_plugin_install(plugin self, const void *info, int argc, char **argv) {
	const char *name = getenv("COUNT_FILE");
	FILE *file = name ? fopen(name, "w") : NULL;
	if (!file)
		return 1;
	qemu_plugin_register_vcpu_tb_trans_cb(self, watch);
	qemu_plugin_register_atexit_cb(self, report, file);
	return 0;
}
