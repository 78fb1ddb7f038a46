// Takes a lock through an inlined member, a function local to the unit, and a lambda.
#include <mutex>

#define INLINE inline __attribute__((always_inline))

namespace db
{
template <typename T> struct Table {
	std::mutex mutex;
	T rows;

	INLINE void insert()
	{
		std::lock_guard<std::mutex> guard(mutex);
		rows++;
	}
};

Table<int> table;

namespace
{
struct Writer {
	static INLINE void write()
	{
		table.insert();
	}
};
} // namespace

__attribute__((noinline)) void commit()
{
	[]() __attribute__((always_inline))
	{
		Writer::write();
	}
	();
}
} // namespace db

int main()
{
	db::commit();
	return db::table.rows != 1;
}
