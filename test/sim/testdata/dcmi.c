// Calls the libdcmi.so in argv[1] and prints what comes back. It reads results
// at DCMI's byte offsets, so that it shares no declaration with the library.
// With a second argument it makes two calls at once instead.
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

static void *library;
static _Alignas(8) char buffer[360];

#define CALL(name, ...) ((int (*)())dlsym(library, "dcmi_" #name))(__VA_ARGS__)
#define AT(type, offset) (*(type *)(buffer + offset))

static int card;

static int info(unsigned sub, unsigned size) { return CALL(get_device_info, card, 0, 52, sub, buffer, &size); }

static int create(unsigned id, const char *name) {
	struct { unsigned id, group; char name[96]; } request = {id, -1};
	strcpy(request.name, name);
	return CALL(create_vdevice, card, 0, &request, buffer);
}

static void totals(void) {
	info(1, 360);
	printf("vNPUs %u, cores %g, CPUs %u, groups %x\n", AT(unsigned, 0), AT(float, 208), AT(short, 262), AT(unsigned, 132));
}

static void *health(void *result) {
	CALL(get_device_health, card, 0, result);
	return NULL;
}

int main(int argc, char **argv) {
	int count, cards[64], logic, physical, state;
	if (!(library = dlopen(argv[1], RTLD_NOW))) {
		puts(dlerror());
		return 1;
	}
	printf("before init %d\n", CALL(get_card_list, &count, cards, 64));
	CALL(init);
	CALL(get_card_list, &count, cards, 64);
	card = cards[0];
	if (argc > 2) {
		pthread_t thread;
		pthread_create(&thread, NULL, health, &count);
		health(&state);
		return pthread_join(thread, NULL);
	}
	CALL(get_device_logic_id, &logic, card, 0);
	CALL(get_device_phyid_from_logicid, logic, &physical);
	health(&state);
	printf("card %d, logic %d, physical %d, health %d\n", card, logic, physical, state);
	printf("DDR %d, v2 %d\n", CALL(get_device_memory_info_v3, card, 0, buffer), !!dlsym(library, "dcmi_get_device_chip_info_v2"));
	totals();
	printf("foreign id %d\n", create(100, "vir05_1c_16g"));
	create(135, "vir05_1c_16g");
	create(-1, "vir10_3c_32g");
	printf("chosen id %u, bus %x\n", AT(unsigned, 0), AT(unsigned, 4));
	totals();
	AT(unsigned, 0) = 135;
	info(0, 264);
	printf("%s, MiB %lu, group %x, in base %u\n", buffer + 8, AT(unsigned long, 136), AT(unsigned, 36), AT(unsigned, 72));
	printf("wrong size %d\n", info(2, 360));
	printf("absent %d\n", CALL(set_destroy_vdevice, card, 0, 140));
	printf("all %d\n", CALL(set_destroy_vdevice, card, 0, 65535));
	totals();
	return 0;
}
