// Counts slow paths as Thrift's virtual-call profiling does. It prints a report, and writes
// calls.pb.gz and a legacy profile for each category into the working directory.

#include <proftally_calls.h>

#include <cstdio>
#include <cstdlib>
#include <string>
#include <typeinfo>

namespace rpc {

struct Protocol {
    virtual ~Protocol() = default;
    virtual int read() = 0;
};

struct Binary final : Protocol {
    int read() override { return 1; }
};

struct Compact final : Protocol {
    int read() override { return 2; }
};

int read_field(Protocol &protocol) {
    PROFTALLY_COUNT("T_VIRTUAL_CALL", typeid(protocol).name());
    return protocol.read();
}

struct Processor {
    int process(Protocol &protocol) {
        if (auto *binary = dynamic_cast<Binary *>(&protocol)) {
            return binary->read();
        }
        PROFTALLY_COUNT("T_GENERIC_PROTOCOL", typeid(*this).name(), typeid(protocol).name());
        int sum = 0;
        for (int field = 0; field < 3; field++) {
            sum += read_field(protocol);
        }
        return sum;
    }
};

}  // namespace rpc

#if PROFTALLY_CALLS
template <typename Write>
static void save(const std::string &path, Write write) {
    FILE *file = std::fopen(path.c_str(), "wb");
    if (!file || write(file) != 0 || std::fclose(file) != 0) {
        std::perror(path.c_str());
        std::exit(1);
    }
}

static void report() {
    proftally_snapshot *snapshot = proftally_snapshot_take();
    if (!snapshot || proftally_write_text(snapshot, stdout) != 0) {
        std::perror("the report");
        std::exit(1);
    }
    save("calls.pb.gz", [&](FILE *file) { return proftally_write_pprof(snapshot, file); });
    for (size_t i = 0; const char *category = proftally_snapshot_category(snapshot, i); i++) {
        save(std::string(category) + ".prof",
             [&](FILE *file) { return proftally_write_legacy(snapshot, category, file); });
    }
    proftally_snapshot_free(snapshot);
}
#endif

int main() {
    rpc::Processor processor;
    rpc::Binary binary;
    rpc::Compact compact;
    for (int request = 0; request < 12; request++) {
        processor.process(binary);
        processor.process(compact);
    }
    rpc::read_field(binary);
#if PROFTALLY_CALLS
    report();
#endif
}
