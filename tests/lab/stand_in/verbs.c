/* As much of libibverbs as NCCL needs to choose its devices, from the made-up ones in /sys. */
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct device { char head[24], name[64], file[64], paths[512]; };
struct context { struct device *device; char rest[1024]; };
enum { PORT_COUNT = 227, ACTIVE_WIDTH = 43, ACTIVE_SPEED = 44, LINK_LAYER = 46 }; /* offsets */

struct device **ibv_get_device_list(int *count) {
  glob_t found = {0};
  glob("/sys/class/infiniband/*", 0, NULL, &found);
  *count = access("/dev/infiniband/uverbs0", R_OK) ? 0 : found.gl_pathc;
  struct device **list = calloc(*count + 1, sizeof *list);
  for (int n = 0; n < *count; n++) {
    list[n] = calloc(1, sizeof **list);
    strcpy(list[n]->name, strrchr(found.gl_pathv[n], '/') + 1);
  }
  return list;
}

struct context *ibv_open_device(struct device *device) {
  struct context *context = calloc(1, sizeof *context);
  context->device = device;
  return context;
}

int ibv_query_device(struct context *context, char *facts) {
  facts[PORT_COUNT] = 1;
  return 0;
}

int ibv_query_port(struct context *context, char port, char *facts) {
  char path[128];
  sprintf(path, "/sys/class/infiniband/%s/ports/1/state", context->device->name);
  FILE *state = fopen(path, "r");
  fscanf(state, "%d", (int *)facts);
  facts[ACTIVE_WIDTH] = 2, facts[ACTIVE_SPEED] = 64, facts[LINK_LAYER] = 2; /* 4 x 50, Ethernet */
  return fclose(state);
}

int ibv_get_async_event(void) { for (;;) pause(); }
void *ibv_alloc_pd(void) { return malloc(64); }

#define NOTHING(name) long ibv_##name(void) { return 0; }
NOTHING(free_device_list) NOTHING(get_device_name) NOTHING(close_device) NOTHING(ack_async_event)
NOTHING(query_gid) NOTHING(query_qp) NOTHING(dealloc_pd) NOTHING(reg_mr) NOTHING(dereg_mr)
NOTHING(create_cq) NOTHING(destroy_cq) NOTHING(create_qp) NOTHING(modify_qp) NOTHING(destroy_qp)
NOTHING(fork_init) NOTHING(event_type_str)
