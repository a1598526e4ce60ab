#include "live/listener.h"

#include <errno.h>
#include <ifaddrs.h>
#include <netdb.h>
#include <netinet/in.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/file.h"

enum { SCHEME_BYTES = sizeof "tcp://" - 1 }; /* "ipc://" is as long */

typedef struct endpoint {
    union {
        struct sockaddr any;
        struct sockaddr_in6 ipv6; /* an IPv4 address fits too */
        struct sockaddr_un local;
    };
    socklen_t bytes;
} endpoint;

/* These return false with errno set. */

/* As in ZeroMQ, * is a socket in a new temporary folder, and @NAME one that has no file. */
static bool resolve_path(gem_address *full, endpoint *found, gem_listener *listener) {
    char *path = full->text + SCHEME_BYTES;
    if (*path == '*') {
        const size_t room = sizeof full->text - SCHEME_BYTES;
        snprintf(path, room, "%s/gemsxr-XXXXXX", gem_scratch_folder());
        if (!mkdtemp(path))
            return false;
        snprintf(listener->folder, sizeof listener->folder, "%s", path);
        snprintf(path + strlen(path), room - strlen(path), "/socket");
    }
    const size_t length = strlen(path);
    if (!length || length >= sizeof found->local.sun_path) {
        errno = length ? ENAMETOOLONG : EINVAL;
        return false;
    }
    found->local = (struct sockaddr_un){.sun_family = AF_UNIX};
    found->bytes = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length);
    memcpy(found->local.sun_path, path, length);
    if (*path == '@')
        found->local.sun_path[0] = '\0';
    else
        unlink(path); /* at most a dead server's socket, as gem_address_prepare has checked */
    return true;
}

/* Replaces the name of an interface, such as eth0, with its first address of this family. */
static void resolve_interface(char host[NI_MAXHOST], int family) {
    struct ifaddrs *all;
    if (getifaddrs(&all) != 0)
        return;
    for (const struct ifaddrs *at = all; at; at = at->ifa_next)
        if (at->ifa_addr && at->ifa_addr->sa_family == family && !strcmp(at->ifa_name, host)) {
            getnameinfo(at->ifa_addr, sizeof(struct sockaddr_in6), host, NI_MAXHOST, NULL, 0,
                        NI_NUMERICHOST);
            break;
        }
    freeifaddrs(all);
}

/* As in ZeroMQ, the host is a number, an interface, or * for all of them. In brackets it is IPv6.
 */
static bool resolve_host(const gem_address *full, endpoint *found) {
    const char *start = full->text + SCHEME_BYTES, *colon = strrchr(start, ':');
    const int brackets = *start == '[' && colon[-1] == ']';
    const struct addrinfo hints = {.ai_flags = AI_PASSIVE | AI_NUMERICHOST | AI_NUMERICSERV,
                                   .ai_family = brackets ? AF_INET6 : AF_INET,
                                   .ai_socktype = SOCK_STREAM};
    char host[NI_MAXHOST];
    snprintf(host, sizeof host, "%.*s", (int)(colon - start) - 2 * brackets, start + brackets);
    resolve_interface(host, hints.ai_family);
    struct addrinfo *first;
    if (getaddrinfo(strcmp(host, "*") ? host : NULL, colon + 1, &hints, &first) != 0) {
        errno = ENODEV;
        return false;
    }
    found->bytes = first->ai_addrlen;
    memcpy(&found->ipv6, first->ai_addr, found->bytes);
    freeaddrinfo(first);
    return true;
}

static bool listen_at(int descriptor, const endpoint *at) {
    const int yes = 1, no = 0;
    return setsockopt(descriptor, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes) == 0 &&
           (at->any.sa_family != AF_INET6 ||
            setsockopt(descriptor, IPPROTO_IPV6, IPV6_V6ONLY, &no, sizeof no) == 0) &&
           bind(descriptor, &at->any, at->bytes) == 0 && listen(descriptor, SOMAXCONN) == 0;
}

static bool name_port(int descriptor, endpoint *at, gem_address *bound) {
    char host[INET6_ADDRSTRLEN + 32], port[NI_MAXSERV];
    if (getsockname(descriptor, &at->any, &at->bytes) != 0 ||
        getnameinfo(&at->any, at->bytes, host, sizeof host, port, sizeof port,
                    NI_NUMERICHOST | NI_NUMERICSERV) != 0)
        return false;
    snprintf(bound->text, sizeof bound->text,
             at->any.sa_family == AF_INET6 ? "tcp://[%s]:%s" : "tcp://%s:%s", host, port);
    return true;
}

gem_status gem_listener_open(const char *address, gem_address *bound, gem_listener *listener) {
    *listener = (gem_listener){.descriptor = -1};
    GEM_TRY(gem_address_prepare(address, bound));
    const bool is_tcp = !strncmp(bound->text, "tcp://", SCHEME_BYTES);
    endpoint at = {0};
    const int descriptor = listener->descriptor =
        (is_tcp ? resolve_host(bound, &at) : resolve_path(bound, &at, listener))
            ? socket(at.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)
            : -1;
    if (descriptor >= 0 && listen_at(descriptor, &at) &&
        (!is_tcp || name_port(descriptor, &at, bound)))
        return GEM_OK;
    gem_error_set("cannot bind %s: %m", bound->text);
    if (descriptor >= 0)
        close(descriptor);
    gem_listener_remove(listener);
    return GEM_FAILED;
}

void gem_listener_remove(gem_listener *listener) {
    char path[sizeof listener->folder + sizeof "/socket"];
    if (!*listener->folder)
        return;
    snprintf(path, sizeof path, "%s/socket", listener->folder);
    unlink(path);
    rmdir(listener->folder);
    *listener->folder = '\0';
}
