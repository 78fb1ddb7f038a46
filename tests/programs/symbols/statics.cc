// C++ locks in static storage, in every shape.
#include <array>
#include <mutex>
#include <optional>
#include <shared_mutex>
#include <string>

#include "expect.h"

namespace db
{
struct Guarded {
	std::mutex mutex;
};

struct Empty {
};

struct Table : Empty, Guarded {
	static std::mutex registry;
	std::shared_mutex rows;
	std::recursive_timed_mutex schema;
};

std::mutex Table::registry;
Table table;
std::array<Guarded, 8> stripes;
std::pair<std::mutex, std::mutex> both;
std::optional<Guarded> maybe{ std::in_place };

template <typename T> struct Pool {
	static inline std::mutex lock;
};

struct Named {
	std::string name;
	std::mutex lock;
};

static Named &instance()
{
	static Named named;

	return named;
}
} // namespace db

namespace
{
std::mutex hidden;
}

int main()
{
	EXPECT(db::Table::registry, "db::Table::registry");
	EXPECT(db::table.mutex, "db::table.mutex");
	EXPECT(db::table.rows, "db::table.rows");
	EXPECT(db::table.schema, "db::table.schema");
	EXPECT(db::stripes[5].mutex, "db::stripes.mutex");
	EXPECT(db::both.first, "db::both.first");
	EXPECT(db::both.second, "db::both.second");
	EXPECT(db::maybe->mutex, "db::maybe.mutex");
	EXPECT(db::Pool<int>::lock, "db::Pool<int>::lock");
	EXPECT(db::instance().lock, "db::instance()::named.lock");
	EXPECT(hidden, "hidden");
}
