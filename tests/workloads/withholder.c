/* Makes every `open` of one file wait, as a dead file server would: withholder FILE */
#include <fcntl.h>
#include <sys/fanotify.h>
#include <unistd.h>

#include "spin.h"

int main(int argc, char **argv)
{
    int group = fanotify_init(FAN_CLASS_CONTENT, O_RDONLY);
    if (argc < 2 || group < 0 || fanotify_mark(group, FAN_MARK_ADD, FAN_OPEN_PERM, AT_FDCWD, argv[1]))
        return 1;
    READY();
    return pause();
}
