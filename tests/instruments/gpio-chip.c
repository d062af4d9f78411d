// Stands in for the kernel's GPIO calls. The file $GPIO_LEVELS has a character for each line, `0`
// or `1` as on the pin. As on a Raspberry Pi, a line that is released stays as it was.

#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <linux/gpio.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static struct {
  unsigned line;
  int active_low;
} requests[1024];

static int set(int fd, int active) {
  return pwrite(fd, active != requests[fd].active_low ? "1" : "0", 1, requests[fd].line) == 1 ? 0 : -1;
}

static int take(struct gpio_v2_line_request *request) {
  int fd = open(getenv("GPIO_LEVELS"), O_RDWR | O_CLOEXEC);
  struct flock one_holder = {.l_type = F_WRLCK, .l_start = request->offsets[0], .l_len = 1};
  if (fcntl(fd, F_OFD_SETLK, &one_holder) < 0) {
    close(fd);
    errno = EBUSY;
    return -1;
  }
  request->fd = fd;
  requests[fd].line = request->offsets[0];
  requests[fd].active_low = !!(request->config.flags & GPIO_V2_LINE_FLAG_ACTIVE_LOW);
  if (!(request->config.flags & GPIO_V2_LINE_FLAG_OUTPUT)) return 0;
  int active = 0;
  for (unsigned at = 0; at < request->config.num_attrs; at++) {
    struct gpio_v2_line_attribute *attribute = &request->config.attrs[at].attr;
    if (attribute->id == GPIO_V2_LINE_ATTR_ID_OUTPUT_VALUES) active = attribute->values & 1;
  }
  return set(fd, active);
}

int ioctl(int fd, unsigned long call, ...) {
  va_list arguments;
  va_start(arguments, call);
  void *argument = va_arg(arguments, void *);
  va_end(arguments);
  struct gpio_v2_line_values *values = argument;
  char level;
  switch ((unsigned)call) {
  case GPIO_V2_GET_LINE_IOCTL:
    return take(argument);
  case GPIO_V2_LINE_SET_VALUES_IOCTL:
    return set(fd, values->bits & 1);
  case GPIO_V2_LINE_GET_VALUES_IOCTL:
    if (pread(fd, &level, 1, requests[fd].line) != 1) return -1;
    values->bits = (level == '1') != requests[fd].active_low;
    return 0;
  default:
    return syscall(SYS_ioctl, fd, call, argument);
  }
}
