/* The connection to the driver service. */
#include "nnapi.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { CRASH = -1 }; /* a status that only the `crash` defect gives */

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* held from begin() to the end of the request */
static int connection = -1;
static uint8_t *outgoing;
static size_t used, capacity, request_start;

int refuse(int status, const char *call, const char *reason) {
    fprintf(stderr, "%s: %s\n", call, reason);
    return status;
}

uint32_t new_id(void) {
    static _Atomic uint32_t last;
    return ++last;
}

void *duplicate(const void *bytes, size_t size) { return size ? memcpy(malloc(size), bytes, size) : NULL; }

static void append(const void *bytes, size_t size) {
    if (used + size > capacity) outgoing = realloc(outgoing, capacity = 2 * (used + size));
    if (size) memcpy(outgoing + used, bytes, size);
    used += size;
}

static void put_tagged(uint8_t tag, uint32_t value) {
    uint8_t bytes[] = {tag, value >> 24, value >> 16, value >> 8, value};
    append(bytes, sizeof bytes);
}

void put_array(uint32_t count) { put_tagged(0xdd, count); }
void put_int(int64_t value) { put_tagged(value < 0 ? 0xd2 : 0xce, (uint32_t)value); }
void put_bool(bool value) { append(value ? "\xc3" : "\xc2", 1); }

void put_float(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    put_tagged(0xca, bits);
}

void put_bytes(const void *bytes, size_t size) {
    put_tagged(0xc6, (uint32_t)size);
    append(bytes, size);
}

void put_ints(const uint32_t *values, uint32_t count) {
    put_array(count);
    for (uint32_t i = 0; i < count; i++) put_int(values[i]);
}

void begin(Request request, uint32_t fields) {
    pthread_mutex_lock(&lock);
    request_start = used;
    append(&(uint64_t){0}, sizeof(uint64_t));
    put_array(1 + fields);
    put_int(request);
}

static void end_request(void) {
    uint64_t size = used - request_start - sizeof size;
    memcpy(outgoing + request_start, &size, sizeof size);
}

void post(void) {
    end_request();
    pthread_mutex_unlock(&lock);
}

void release(uint32_t id) {
    begin(RELEASE, 1);
    put_int(id);
    post();
}

static bool connect_to_service(void) {
    const char *path = getenv("NNAPI_VIRTUAL_DRIVER");
    int file = path ? open(path, O_PATH | O_CLOEXEC) : -1;
    if (file < 0) return false;
    /* The path itself may be longer than a socket address. */
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d", file);
    connection = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    bool connected = connect(connection, (struct sockaddr *)&address, sizeof address) == 0;
    close(file);
    return connected;
}

static bool transfer(void *bytes, size_t size, bool sending) {
    for (uint8_t *at = bytes; size;) {
        ssize_t done = sending ? send(connection, at, size, MSG_NOSIGNAL) : recv(connection, at, size, MSG_WAITALL);
        if (done < 0 && errno == EINTR) continue;
        if (done <= 0) return false;
        at += done;
        size -= (size_t)done;
    }
    return true;
}

int call(void **answer) {
    struct { int64_t status; uint64_t size; } reply;
    uint8_t *body = NULL;
    end_request();
    bool answered = (connection >= 0 || connect_to_service()) && transfer(outgoing, used, true) &&
                    transfer(&reply, sizeof reply, false) && (body = calloc(reply.size + 1, 1)) &&
                    transfer(body, reply.size, false);
    used = 0;
    if (!answered) {
        close(connection);
        connection = -1;
        reply.status = DEAD_OBJECT;
    }
    pthread_mutex_unlock(&lock);

    if (reply.status != OK) refuse(0, "virtual driver", answered ? (char *)body : "the service does not answer");
    if (reply.status == CRASH) {
        prctl(PR_SET_DUMPABLE, 0); /* a planted crash is not worth a core file */
        raise(SIGSEGV);
        abort();
    }
    if (reply.status == OK && answer) *answer = body;
    else free(body);
    return (int)reply.status;
}

/* FNV-1a */
static uint64_t request_hash(void) {
    uint64_t hash = 0xcbf29ce484222325;
    for (size_t i = request_start; i < used; i++) hash = (hash ^ outgoing[i]) * 0x100000001b3;
    return hash;
}

int call_unless_known(void) {
    enum { SLOTS = 1021 };
    static _Atomic uint64_t accepted[SLOTS];
    uint64_t hash = request_hash();
    if (accepted[hash % SLOTS] == hash) {
        used = request_start;
        pthread_mutex_unlock(&lock);
        return OK;
    }
    int status = call(NULL);
    if (status == OK) accepted[hash % SLOTS] = hash;
    return status;
}
