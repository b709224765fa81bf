# shellcheck shell=bash
# Sourced by the other scripts: moves to the top of the project, and defines how to install what is missing.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
export PATH="$PATH:/usr/local/bin:/usr/sbin"
# A thousand clients need more sockets than the usual soft limit.
ulimit -Sn "$(ulimit -Hn)" 2>/dev/null || true

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

apt_get() {
    as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq -y --no-install-recommends "$@" >/dev/null
}

# Copies one program into /usr/local/bin, out of packages that would start a service if they were installed.
install_without_service() (
    program=$1
    shift
    folder=$(mktemp -d)
    trap 'rm -rf "$folder"' EXIT
    cd "$folder"
    for package; do
        apt_get satisfy "$(apt-cache show --no-all-versions "$package" | sed -n 's/^Depends: //p')"
        apt-get -qq -o APT::Sandbox::User="$(id -un)" download "$package"
        dpkg-deb --extract "$package"_*.deb .
    done
    as_root install usr/*bin/"$program" /usr/local/bin/
)

install_program() {
    case $1 in
        cc) apt_get install gcc libc6-dev ;;
        mariadbd) apt_get install mariadb-server-core ;;
        my_print_defaults) apt_get install mariadb-client-core ;;
        chromium) apt_get install chromium chromium-sandbox ;;
        haproxy) install_without_service haproxy haproxy ;;
        redis-server) install_without_service redis-server redis-server redis-tools ;;
        promtool)
            if apt-cache show promtool 2>/dev/null | grep '^Package:' >/dev/null; then
                apt_get install promtool
            else
                install_without_service promtool prometheus
            fi
            ;;
        *) apt_get install "$1" ;;
    esac
}

# Installs those of the named programs that are missing, saying so first.
need() {
    local program missing=()
    for program; do
        command -v "$program" >/dev/null || missing+=("$program")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    if ! command -v apt-get >/dev/null; then
        echo "error: install these programs, then run this again: ${missing[*]}" >&2
        exit 1
    fi
    echo "Installing with apt-get, as root: ${missing[*]}. No service is started." >&2
    apt_get update
    for program in "${missing[@]}"; do
        install_program "$program"
    done
}

# A C compiler and a MariaDB server (whose set-up script calls my_print_defaults), and the named programs.
need_basics_and() {
    need cc mariadbd my_print_defaults "$@"
}

need_test_tools() {
    need_basics_and curl openssl redis-server haproxy chromium promtool
}

# The path of the MySQL server of this version, such as 8.0, once `need_mysql` has installed it.
mysql_server() {
    echo "$PWD/target/mysql-$1/bin/mysqld"
}

need_mysql() {
    [ ! -x "$(mysql_server "$1")" ] || return 0
    if ! command -v micromamba >/dev/null; then
        echo "error: install micromamba, which this script uses to get a MySQL server" >&2
        exit 1
    fi
    echo "Installing conda-forge's MySQL server $1 into target/mysql-$1." >&2
    micromamba create -q -y -p "$PWD/target/mysql-$1" -c conda-forge "mysql-server=$1" >/dev/null
}
